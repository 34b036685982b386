<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>ct_adapt</name>
  <version>0.2.0</version>
  <description>Online adaptation and certified control, from simulation to real robots</description>
  <maintainer email="maintainers@ct-adapt.invalid">The ct_adapt maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>control_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rmw_fastrtps_cpp</exec_depend>
  <exec_depend>ros2bag</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>

  <!-- Ubuntu 24.04 may have no python3-numba, and rosdep has no pip key for it: see docs/install.md. -->
  <exec_depend version_gte="0.55.1" condition="$ROS_DISTRO == humble">python3-numba</exec_depend>
  <!-- rosdep has no keys for lz4 and backports.zstd, which rosbags brings from this version on. -->
  <exec_depend version_gte="0.11.7">python3-rosbags-pip</exec_depend>
  <exec_depend version_gte="3.5.1">python3-matplotlib</exec_depend>
  <exec_depend version_gte="1.21.5">python3-numpy</exec_depend>
  <exec_depend version_gte="1.8.0">python3-scipy</exec_depend>
  <exec_depend version_gte="4.57.0">python3-tqdm</exec_depend>
  <exec_depend version_gte="5.4.1">python3-yaml</exec_depend>

  <test_depend>action_msgs</test_depend>
  <test_depend>ament_index_python</test_depend>
  <test_depend>builtin_interfaces</test_depend>
  <test_depend>launch_testing</test_depend>
  <test_depend>nav_msgs</test_depend>
  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
