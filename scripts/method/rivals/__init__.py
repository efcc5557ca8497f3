"""The methods that the DCP paper compares with. docs/comparing.md says where each departs from its authors' code."""
