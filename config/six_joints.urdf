<?xml version="1.0"?>
<!-- A made-up arm of 0.85 m reach, with a collaborative robot's layout. At zero it points up. -->
<robot name="six_joints">
  <link name="base">
    <inertial>
      <origin xyz="0 0 0.04"/>
      <mass value="2.0"/>
      <inertia ixx="0.004" iyy="0.004" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="pan" type="revolute">
    <parent link="base"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.13"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" velocity="2.5" effort="90"/>
  </joint>
  <link name="shoulder">
    <inertial>
      <origin xyz="0 0.01 -0.01"/>
      <mass value="2.5"/>
      <inertia ixx="0.006" iyy="0.006" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="lift" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0.11 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.2" upper="2.2" velocity="2.5" effort="90"/>
  </joint>
  <link name="upper_arm">
    <inertial>
      <origin xyz="0 0 0.17"/>
      <mass value="4.0"/>
      <inertia ixx="0.07" iyy="0.07" izz="0.007" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="0 -0.09 0.36"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2.6" upper="2.6" velocity="2.5" effort="50"/>
  </joint>
  <link name="forearm">
    <inertial>
      <origin xyz="0 0 0.14"/>
      <mass value="2.0"/>
      <inertia ixx="0.028" iyy="0.028" izz="0.0025" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="wrist_1" type="revolute">
    <parent link="forearm"/>
    <child link="wrist"/>
    <origin xyz="0 0 0.32"/>
    <axis xyz="0 1 0"/>
    <limit lower="-3.1" upper="3.1" velocity="3.0" effort="15"/>
  </joint>
  <link name="wrist">
    <inertial>
      <origin xyz="0 0.07 0.01"/>
      <mass value="0.9"/>
      <inertia ixx="0.0014" iyy="0.0012" izz="0.0011" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="wrist_2" type="revolute">
    <parent link="wrist"/>
    <child link="hand"/>
    <origin xyz="0 0.085 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1" upper="3.1" velocity="3.0" effort="15"/>
  </joint>
  <link name="hand">
    <inertial>
      <origin xyz="0 0.01 0.07"/>
      <mass value="0.9"/>
      <inertia ixx="0.0014" iyy="0.0014" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="wrist_3" type="revolute">
    <parent link="hand"/>
    <child link="flange"/>
    <origin xyz="0 0 0.085"/>
    <axis xyz="0 1 0"/>
    <limit lower="-3.1" upper="3.1" velocity="3.0" effort="15"/>
  </joint>
  <link name="flange">
    <inertial>
      <origin xyz="0.005 0.03 0"/>
      <mass value="0.4"/>
      <inertia ixx="0.0005" iyy="0.0004" izz="0.0005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="tool_mount" type="fixed">
    <parent link="flange"/>
    <child link="tool"/>
    <origin xyz="0 0.1 0"/>
  </joint>
  <link name="tool"/>
</robot>
