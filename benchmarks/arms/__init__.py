"""Six- and seven-joint arms in MuJoCo, against adaptive control by hand."""
