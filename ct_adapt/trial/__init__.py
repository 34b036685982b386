"""The sim-to-real trial: collect, train, certify, and compare controllers in Gazebo."""
