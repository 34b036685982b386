"""Online adaptation: the predictor and its update laws."""
