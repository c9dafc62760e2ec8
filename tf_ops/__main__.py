from tf_ops.python.cli.main import main

main()
