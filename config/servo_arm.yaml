# A six-joint arm in Gazebo, behind position servos that lag and sag, follows sums of sines.
# There is no model: it starts by passing commands through, and learns as it goes.
#   ros2 launch ct_adapt gazebo.launch.py config:=servo_arm
#   ros2 param set /plant payload 2.0    # a heavier weight in its grip
#   ct-adapt trial servo_arm             # the comparison with a tuned lead and PI

/**:
  ros__parameters:
    robot_type: position_joints
    control_rate: 50.0
    command_names: [pan, lift, elbow, wrist_1, wrist_2, wrist_3]
    command_min: [-3.1, -2.2, -2.6, -3.1, -3.1, -3.1]
    command_max: [3.1, 2.2, 2.6, 3.1, 3.1, 3.1]
    position_min: [-3.1, -2.2, -2.6, -3.1, -3.1, -3.1]
    position_max: [3.1, 2.2, 2.6, 3.1, 3.1, 3.1]
    speed_limit: [2.5, 2.5, 2.5, 3.0, 3.0, 3.0]
    units: [rad, rad, rad, rad, rad, rad, rad, rad, rad, rad, rad, rad]

/**/plant:
  ros__parameters:
    system: gazebo_arm
    urdf: package://ct_adapt/config/six_joints.urdf
    command: position
    dt: 0.02
    lock_step: true
    real_time_factor: 1.0  # `ct-adapt run --lock-step` lifts this limit
    start: [0.0, 0.5, 1.0, 0.0, 0.0, 0.0]
    payload: 1.0
    armature: [0.1]
    coulomb_friction: [2.2, 2.2, 1.2, 0.4, 0.4, 0.4]
    viscous_friction: [1.8, 1.8, 1.0, 0.3, 0.3, 0.3]
    servo_lag: 0.08
    servo_sag: 0.05
    position_resolution: 0.00005
    actuator_delay: 2

/**/controller:
  ros__parameters:
    states:
      [state/pan/position, state/lift/position, state/elbow/position,
       state/wrist_1/position, state/wrist_2/position, state/wrist_3/position]
    reference: [0.0, 0.5, 1.0, 0.0, 0.0, 0.0]
    sine_amplitude: [0.8]
    sine_frequency: 0.5

/**/predictor:
  ros__parameters:
    autostart: true

/**/trial:
  ros__parameters:
    nominal: {payload: 0.0}
    change: {payload: 2.0}
