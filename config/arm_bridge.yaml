# For ros_gz_bridge, beside `gz sim` on arm.sdf. docs/gazebo.md has the commands.
- ros_topic_name: /clock
  gz_topic_name: /world/arm/clock
  ros_type_name: rosgraph_msgs/msg/Clock
  gz_type_name: gz.msgs.Clock
  direction: GZ_TO_ROS
- ros_topic_name: /joint_states
  gz_topic_name: /world/arm/model/arm/joint_state
  ros_type_name: sensor_msgs/msg/JointState
  gz_type_name: gz.msgs.Model
  direction: GZ_TO_ROS
- ros_topic_name: /shoulder/effort
  gz_topic_name: /model/arm/joint/shoulder/cmd_force
  ros_type_name: std_msgs/msg/Float64
  gz_type_name: gz.msgs.Double
  direction: ROS_TO_GZ
- ros_topic_name: /elbow/effort
  gz_topic_name: /model/arm/joint/elbow/cmd_force
  ros_type_name: std_msgs/msg/Float64
  gz_type_name: gz.msgs.Double
  direction: ROS_TO_GZ
