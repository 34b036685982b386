"""The fields of ros2_control's messages, which the bags of Humble and Foxy do not define."""

_HEADER = "std_msgs/Header header"


def _each(kind: str, names: str) -> str:
    return "".join(f"\n{kind} {name}" for name in names.split())


def _controller_state(points: str, has_multi_dof: bool) -> str:
    text = f"{_HEADER}\nstring[] joint_names"
    text += _each("trajectory_msgs/JointTrajectoryPoint", points)
    if has_multi_dof:
        names = " ".join(f"multi_dof_{name}" for name in points.split())
        text += "\nstring[] multi_dof_joint_names"
        text += _each("trajectory_msgs/MultiDOFJointTrajectoryPoint", names)
    return text


_WHEELS = "front_left back_left back_right front_right"

# The versions of each type in control_msgs/msg, as .msg text, the newest first.
CONTROL_TYPES = {
    "DynamicInterfaceGroupValues": [
        f"{_HEADER}\nstring[] interface_groups\nInterfaceValue[] interface_values"
    ],
    "DynamicJointState": [f"{_HEADER}\nstring[] joint_names\nInterfaceValue[] interface_values"],
    "GripperCommand": [_each("float64", "position max_effort")],
    "InterfaceValue": ["string[] interface_names\nfloat64[] values"],
    "JointControllerState": [
        _HEADER
        + _each("float64", "set_point process_value process_value_dot error time_step command")
        + _each("float64", "p i d i_clamp")
        + _each("bool", "antiwindup")
    ],
    "JointJog": [
        f"{_HEADER}\nstring[] joint_names"
        + _each("float64[]", "displacements velocities")
        + _each("float64", "duration")
    ],
    "JointTrajectoryControllerState": [
        _controller_state("reference feedback error output desired actual", True),
        _controller_state("desired actual error", True),
        _controller_state("desired actual error", False),
    ],
    "MecanumDriveControllerState": [
        _HEADER
        + _each("float64", " ".join(f"{wheel}_wheel_velocity" for wheel in _WHEELS.split()))
        + _each("geometry_msgs/Twist", "reference_velocity")
    ],
    "MultiDOFCommand": ["string[] dof_names" + _each("float64[]", "values values_dot")],
    "MultiDOFStateStamped": [f"{_HEADER}\nSingleDOFState[] dof_states"],
    "PidState": [
        f"{_HEADER}\nbuiltin_interfaces/Duration timestep"
        + _each("float64", "error error_dot p_error i_error d_error p_term i_term d_term")
        + _each("float64", "i_max i_min output")
    ],
    "SingleDOFState": [
        "string name"
        + _each("float64", "reference feedback feedback_dot error error_dot time_step output")
    ],
    "SingleDOFStateStamped": [f"{_HEADER}\nSingleDOFState dof_state"],
    "SteeringControllerStatus": [
        _HEADER
        + _each("float64[]", "traction_wheels_position traction_wheels_velocity steer_positions")
        + _each("float64[]", "linear_velocity_command steering_angle_command")
    ],
}
