# A skid-steer base in Gazebo follows sums of sines in its two speeds. After 10 s it leaves the
# asphalt for grass. There is no model: it starts by passing commands through, and learns as it goes.
#   ros2 launch ct_adapt gazebo.launch.py config:=base
#   ros2 param set /plant ground asphalt    # and back
#   ct-adapt trial base                     # the comparison with a tuned lead and PI

/**:
  ros__parameters:
    robot_type: base
    control_rate: 50.0
    command_names: [linear, angular]
    command_min: [-1.5, -3.0]
    command_max: [1.5, 3.0]
    units: [m/s, rad/s, m/s, rad/s]

/**/plant:
  ros__parameters:
    system: gazebo_base
    dt: 0.02
    lock_step: true
    real_time_factor: 1.0  # `ct-adapt run --lock-step` lifts this limit
    ground: grass
    ground_time: 10.0
    velocity_noise: 0.005
    actuator_delay: 4

/**/controller:
  ros__parameters:
    states: [state/linear/velocity, state/angular/velocity]
    sine_amplitude: [0.75]
    sine_frequency: 0.4

/**/predictor:
  ros__parameters:
    autostart: true

/**/trial:
  ros__parameters:
    tuning_duration: 20.0  # so that the peer too is scored on grass
    nominal: {ground: asphalt}
    change: {ground: grass}
