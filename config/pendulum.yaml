# A pendulum in Gazebo follows a sum of sines. It is heavier than the model knows, and has friction
# and a motor delay. Hang a weight on it while it runs: ros2 param set /plant payload 0.5

# The controller and the predictor share these. To make them again:
#   ct-adapt trial pendulum --out out/pendulum_trial
#   cp out/pendulum_trial/model.npz config/pendulum_model.npz
#   cp out/pendulum_trial/posterior.npz config/pendulum_posterior.npz
/**:
  ros__parameters:
    model: package://ct_adapt/config/pendulum_model.npz
    posterior: package://ct_adapt/config/pendulum_posterior.npz

/**/plant:
  ros__parameters:
    system: gazebo
    world: pendulum
    dt: 0.01
    lock_step: true
    real_time_factor: 1.0  # `ct-adapt run --lock-step` lifts this limit
    inertia_scale: 1.5
    coulomb_friction: [0.25]  # 5% of the largest nominal gravity torque, 4.9 N·m
    position_noise: 0.001
    velocity_noise: 0.01
    actuator_delay: 2

/**/controller:
  ros__parameters:
    states: [state/pivot/position, state/pivot/velocity]
    robot_type: effort_joints
    command_names: [pivot]
    units: [rad, rad/s, N·m]
    command_min: [-25.0]
    command_max: [25.0]
    sine_amplitude: [1.5]

/**/predictor:
  ros__parameters:
    max_delay: 8

# `ct-adapt trial` trains in the plant above with the `nominal` entries.
/**/trial:
  ros__parameters:
    nominal: {inertia_scale: 1.0, coulomb_friction: 0.0, actuator_delay: 0}
    randomised: {inertia_scale: [0.7, 1.3], payload: [0.0, 0.4], viscous_friction: [0.0, 0.1]}
    change: {payload: 0.75}
