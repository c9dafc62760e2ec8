from tf_ops.python.tools.cli.main import main

main()
