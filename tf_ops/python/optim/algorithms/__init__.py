"""Each optimizer's choice of rule and values, written once for all front ends."""
