//! The constants and layouts in which MPI implementations differ. A test checks each table against
//! a real `mpi.h`.

use std::ffi::CStr;

/// A predefined handle.
#[derive(Clone, Copy)]
pub enum Predefined {
    Value(usize),
    /// The address of this global.
    Symbol(&'static CStr),
}
use Predefined::{Symbol, Value};

/// Where a status keeps the number of bytes received.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StatusLayout {
    /// `SOURCE, TAG, ERROR, int cancelled, size_t bytes`.
    OpenMpi,
    /// The low 32 bits of the bytes, then the higher ones above a cancelled bit, then `SOURCE, TAG, ERROR`.
    Mpich,
    /// Private, so MPI is asked.
    Opaque,
}

pub struct Abi {
    pub name: &'static str,
    pub handle_size: usize,
    pub comm_world: Predefined,
    pub comm_null: Predefined,
    pub datatype_null: Predefined,
    pub request_null: Predefined,
    pub message_no_proc: Predefined,
    pub byte: Predefined,
    pub no_op: Predefined,
    pub proc_null: i32,
    pub root: i32,
    pub in_place: usize,
    pub status_ignore: usize,
    pub thread_multiple: i32,
    pub cart: i32,
    pub graph: i32,
    pub dist_graph: i32,
    pub err_in_status: i32,
    pub status_size: usize,
    pub status_error_offset: usize,
    pub status_layout: StatusLayout,
}

/// The same in every ABI.
pub const UNDEFINED: i32 = -32766;

pub const OPEN_MPI: Abi = Abi {
    name: "Open MPI",
    handle_size: 8,
    comm_world: Symbol(c"ompi_mpi_comm_world"),
    comm_null: Symbol(c"ompi_mpi_comm_null"),
    datatype_null: Symbol(c"ompi_mpi_datatype_null"),
    request_null: Symbol(c"ompi_request_null"),
    message_no_proc: Symbol(c"ompi_message_no_proc"),
    byte: Symbol(c"ompi_mpi_byte"),
    no_op: Symbol(c"ompi_mpi_op_no_op"),
    proc_null: -2,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    thread_multiple: 3,
    cart: 1,
    graph: 2,
    dist_graph: 3,
    err_in_status: 18,
    status_size: 24,
    status_error_offset: 8,
    status_layout: StatusLayout::OpenMpi,
};

/// Shared by Intel MPI, MVAPICH and Cray MPICH.
pub const MPICH: Abi = Abi {
    name: "MPICH",
    handle_size: 4,
    comm_world: Value(0x4400_0000),
    comm_null: Value(0x0400_0000),
    datatype_null: Value(0x0C00_0000),
    request_null: Value(0x2C00_0000),
    message_no_proc: Value(0x6C00_0000),
    byte: Value(0x4C00_010D),
    no_op: Value(0x5800_000E),
    proc_null: -1,
    root: -3,
    in_place: usize::MAX,
    status_ignore: 1,
    thread_multiple: 3,
    cart: 2,
    graph: 1,
    dist_graph: 3,
    err_in_status: 17,
    status_size: 20,
    status_error_offset: 16,
    status_layout: StatusLayout::Mpich,
};

pub const STANDARD: Abi = Abi {
    name: "MPI 5 standard",
    handle_size: 8,
    comm_world: Value(0x101),
    comm_null: Value(0x100),
    datatype_null: Value(0x200),
    request_null: Value(0x180),
    message_no_proc: Value(0x129),
    byte: Value(0x247),
    no_op: Value(0x3D),
    proc_null: -3,
    root: -4,
    in_place: 1,
    status_ignore: 0,
    thread_multiple: 4096,
    cart: 211,
    graph: 212,
    dist_graph: 213,
    err_in_status: 19,
    status_size: 32,
    status_error_offset: 8,
    status_layout: StatusLayout::Opaque,
};
