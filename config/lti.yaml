# The PAC-Bayes paper's example under its certified controller.
# Shift the disturbances while it runs: ros2 param set /plant disturbance_mean 0.05

/**/plant:
  ros__parameters:
    system: lti
    dt: 0.1
    A: [1.0, 0.1, 0.0, 1.0]
    B: [0.0, 1.0]
    disturbance_std: [0.02]

/**/controller:
  ros__parameters:
    posterior: package://ct_adapt/config/lti.npz
    states: [state/x0/position, state/x1/position]
    reference: [0.0, 0.0]
    command_min: [-5.0]
    command_max: [5.0]
    safe_command: [0.0]
