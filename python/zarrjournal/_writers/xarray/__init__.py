"""The plan for xarray objects: their labels, and the CF conventions by which readers decode their cells."""
