# A two-joint arm in Gazebo follows sums of sines. It is heavier than the model knows, and has
# friction and a motor delay. Put a weight in its grip while it runs: ros2 param set /plant payload 0.5

# The controller and the predictor share these. To make them again:
#   ct-adapt trial arm --out out/arm_trial
#   cp out/arm_trial/model.npz config/arm_model.npz
#   cp out/arm_trial/posterior.npz config/arm_posterior.npz
/**:
  ros__parameters:
    model: package://ct_adapt/config/arm_model.npz
    posterior: package://ct_adapt/config/arm_posterior.npz

/**/plant:
  ros__parameters:
    system: gazebo
    world: arm
    dt: 0.01
    lock_step: true
    real_time_factor: 1.0  # `ct-adapt run --lock-step` lifts this limit
    inertia_scale: 1.5
    coulomb_friction: [0.77, 0.15]  # 5% of the largest nominal gravity torques, 15.4 and 3.1 N·m
    position_noise: 0.001
    velocity_noise: 0.01
    actuator_delay: 2

/**/controller:
  ros__parameters:
    states: [state/shoulder/position, state/elbow/position, state/shoulder/velocity, state/elbow/velocity]
    robot_type: effort_joints
    command_names: [shoulder, elbow]
    units: [rad, rad, rad/s, rad/s, N·m, N·m]
    command_min: [-75.0, -20.0]
    command_max: [75.0, 20.0]
    sine_amplitude: [1.2, 1.2]

/**/predictor:
  ros__parameters:
    max_delay: 8

# `ct-adapt trial` trains in the plant above with the `nominal` entries.
/**/trial:
  ros__parameters:
    nominal: {inertia_scale: 1.0, coulomb_friction: 0.0, actuator_delay: 0}
    randomised: {inertia_scale: [0.7, 1.3], payload: [0.0, 0.4], viscous_friction: [0.0, 0.1]}
    change: {payload: 0.75}
