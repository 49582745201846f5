"""Getting a new bench to work: discovery, doctor, calibration and flash."""
