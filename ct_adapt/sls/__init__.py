"""System level synthesis: problems, certificates, the controller and its monitor."""
