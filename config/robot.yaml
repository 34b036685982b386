# Your robot. For an arm or a base, `ct-adapt init` writes this file. Otherwise copy it, keep the
# sections that you need, and then:
#   ros2 launch ct_adapt replay.launch.py config:=my_robot.yaml bag:=my_bag    # on a bag first
#   ros2 launch ct_adapt robot.launch.py config:=my_robot.yaml
# `ct-adapt inspect my_bag` lists the signals' names. Paths are relative to this file.

# Derivatives of noisy signals, on estimator/estimate.
/**/estimator:
  ros__parameters:
    signals: [/joint_states/elbow/position]
    names: [elbow]  # the derivative is then estimator/estimate/elbow/velocity

# A model from `ct-adapt train`, adapting. It reads the signals that it was trained on.
# /**/predictor:
#   ros__parameters:
#     model: model.npz
#     save_path: adapted.npz  # written on shutdown, and resumed from on the next start

# A posterior from `ct-adapt certify`. Read docs/safety.md first. The controller only shows what
# it would send, on controller/intended_command, until: ros2 lifecycle set /controller activate
# /**/controller:
#   ros__parameters:
#     posterior: posterior.npz
#     states: [/joint_states/elbow/position, /joint_states/elbow/velocity]
#     robot_type: effort_joints  # or position_joints, velocity_joints, base, linear
#     command_type: float64_array  # or float64, joint_trajectory, twist, twist_stamped
#     command_topics: [/forward_command_controller/commands]
#     command_min: [-2.0]
#     command_max: [2.0]
#     position_min: [-1.5]
#     position_max: [1.5]
#     speed_limit: [2.0]
