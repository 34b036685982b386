"""The sim-to-real trial: collect, train, certify, and compare five controllers in Gazebo."""
