# The two papers together, on the pendulum of pendulum.yaml: the super-twisting law adapts the
# network's last layer, and the PAC-Bayes posterior is the feedback. That is certified for the
# plant's delay, which this law does not search for.

# To make the posterior again:
#   ct-adapt trial pendulum --reuse --out out/pendulum_trial
#   cp out/pendulum_trial/paper_posterior.npz config/
/**:
  ros__parameters:
    model: package://ct_adapt/config/pendulum_model.npz
    posterior: package://ct_adapt/config/paper_posterior.npz

/**/plant:
  ros__parameters:
    system: gazebo
    world: pendulum
    dt: 0.01
    lock_step: true
    real_time_factor: 1.0  # `ct-adapt run --lock-step` lifts this limit
    inertia_scale: 1.5
    coulomb_friction: [0.25]
    position_noise: 0.001
    velocity_noise: 0.01
    actuator_delay: 2

/**/controller:
  ros__parameters:
    law: sta
    states: [state/pivot/position, state/pivot/velocity]
    robot_type: effort_joints
    command_names: [pivot]
    units: [rad, rad/s, N·m]
    command_min: [-25.0]
    command_max: [25.0]
    sine_amplitude: [1.5]

/**/predictor:
  ros__parameters:
    law: sta
