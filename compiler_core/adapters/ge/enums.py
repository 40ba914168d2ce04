"""The numbers by which GE's files name dtypes and formats. There are two ways of counting dtypes."""

_LATER = (
    "STRING DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE "
    "STRING_REF DUAL VARIANT BF16"
)
_NEWEST = "INT4 UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0"
_STORED = "UNDEFINED FLOAT FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 UINT32 UINT64 BOOL DOUBLE"
_IN_ATTRIBUTES = "FLOAT FLOAT16 INT8 INT32 UINT8 UNUSED INT16 UINT16 UINT32 INT64 UINT64 DOUBLE BOOL"

STORED_DTYPES = f"{_STORED} {_LATER} {_NEWEST}".split()  # in a descriptor, and in a tensor dump
ATTRIBUTE_DTYPES = f"{_IN_ATTRIBUTES} {_LATER} UNDEFINED {_NEWEST}".split()  # as in a Cast's `dst_type`

FORMATS = {
    0: "NCHW",
    1: "NHWC",
    2: "ND",
    3: "NC1HWC0",
    4: "FRACTAL_Z",
    12: "NC1HWC0_C04",
    13: "FRACTAL_Z_C04",
    16: "HWCN",
    27: "NDHWC",
    29: "FRACTAL_NZ",
    30: "NCDHW",
    31: "DHWCN",
    32: "NDC1HWC0",
    33: "FRACTAL_Z_3D",
    40: "RESERVED",
}


def dtype_name(number: int, names: list[str]) -> str:
    return f"DT_{names[number] if 0 <= number < len(names) else number}"


def format_name(number: int) -> str:
    """The higher bytes hold a convolution's groups and the block's size."""
    return FORMATS.get(number & 0xFF, f"FORMAT_{number & 0xFF}")
