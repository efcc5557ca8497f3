"""The methods that the DCP paper compares with. docs/rivals.md says where each departs from its authors' code."""
