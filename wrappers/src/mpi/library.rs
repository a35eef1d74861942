//! The MPI that the program has initialised, and the local questions that are put to it.

use std::ffi::{CStr, c_int};
use std::ops::Range;

use rankscope_collector::stacks::image::Image;
use rankscope_collector::sys::next;

use super::abi::{self, Abi, Predefined, StatusLayout};
use crate::linking::libraries::Library;

/// A handle of either width, zero-extended.
pub type Handle = usize;

/// An MPI whose ABI is known.
pub struct Mpi {
    pub abi: Abi,
    pub comm_world: Handle,
    pub comm_null: Handle,
    pub datatype_null: Handle,
    pub request_null: Handle,
    pub message_no_proc: Handle,
    pub no_op: Handle,
    byte: Handle,
    /// The bits of an argument that belong to a handle.
    pub handle_mask: usize,
    /// MPICH leaves the status of `MPI_Isendrecv` as an earlier request left it.
    pub fills_isendrecv_status: bool,
    pub ask: Queries,
}

/// Declares MPI functions by their number of arguments, each a machine word.
macro_rules! queries {
    ($($field:ident = $($name:literal)|+ ($($argument:ident)*);)*) => {
        pub struct Queries {
            $($field: Option<usize>,)*
        }

        impl Queries {
            fn find(library: &Library) -> Queries {
                Queries { $($field: None$(.or_else(|| library.symbol($name)))+,)* }
            }

            $(
                /// Returns `None` if the function is missing or fails.
                ///
                /// # Safety
                /// The arguments must be those that the MPI function takes.
                #[inline]
                pub unsafe fn $field(&self, $($argument: usize),*) -> Option<()> {
                    type Function = unsafe extern "C-unwind" fn($($argument: usize),*) -> c_int;
                    let address = self.$field?;
                    // SAFETY: passed on to the caller.
                    (unsafe { std::mem::transmute::<usize, Function>(address)($($argument),*) } == 0).then_some(())
                }
            )*
        }
    };
}

queries! {
    initialized = c"PMPI_Initialized" (flag);
    abi_version = c"PMPI_Abi_get_version" (major minor);
    library_version = c"PMPI_Get_library_version" (text length);
    query_thread = c"PMPI_Query_thread" (level);
    type_size = c"PMPI_Type_size_c" | c"PMPI_Type_size_x" (datatype size);
    elements = c"PMPI_Get_elements_c" | c"PMPI_Get_elements_x" (status datatype count);
    test_cancelled = c"PMPI_Test_cancelled" (status flag);
    request_status = c"PMPI_Request_get_status" (request flag status);
    error_class = c"PMPI_Error_class" (code class);
    comm_rank = c"PMPI_Comm_rank" (comm rank);
    comm_size = c"PMPI_Comm_size" (comm size);
    comm_name = c"PMPI_Comm_get_name" (comm name length);
    comm_is_inter = c"PMPI_Comm_test_inter" (comm flag);
    comm_remote_size = c"PMPI_Comm_remote_size" (comm size);
    comm_group = c"PMPI_Comm_group" (comm group);
    comm_remote_group = c"PMPI_Comm_remote_group" (comm group);
    session_group = c"PMPI_Group_from_session_pset" (session name group);
    group_rank = c"PMPI_Group_rank" (group rank);
    group_size = c"PMPI_Group_size" (group size);
    group_translate = c"PMPI_Group_translate_ranks" (from count ranks to translated);
    group_free = c"PMPI_Group_free" (group);
    topology = c"PMPI_Topo_test" (comm kind);
    cart_dimensions = c"PMPI_Cartdim_get" (comm dimensions);
    cart_shift = c"PMPI_Cart_shift" (comm dimension distance below above);
    graph_degree = c"PMPI_Graph_neighbors_count" (comm rank degree);
    dist_graph_degrees = c"PMPI_Dist_graph_neighbors_count" (comm inward outward weighted);
}

/// Runs a query that gives one result, passing it the place for that.
#[inline]
pub fn answer<T: Default>(query: impl FnOnce(usize) -> Option<()>) -> Option<T> {
    let mut result = T::default();
    query(place(&mut result)).map(|()| result)
}

pub fn place<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value) as usize
}

/// A real MPI, of a known ABI or not.
pub struct Loaded {
    pub known: Option<Mpi>,
    /// Calls from these addresses are MPI's own.
    pub span: Range<u64>,
    pub version: String,
    queries: Queries,
    _kept_loaded: Library,
}

impl Loaded {
    /// `init` is the address of the routine that initialised it. `None` for a stub library, which
    /// has no profiling interface.
    pub fn detect(init: usize) -> Option<Loaded> {
        let real_init = next::dlsym(libc::RTLD_NEXT, c"PMPI_Init")
            .or_else(|| Library::containing(init)?.symbol(c"PMPI_Init"))?;
        let library = Library::containing(real_init)?;
        let queries = Queries::find(&library);
        Some(Loaded {
            known: abi_of(&library, &queries).and_then(|abi| Mpi::new(abi, &library)),
            span: Image::around(real_init)?.span,
            version: version(&queries),
            queries,
            _kept_loaded: library,
        })
    }

    pub fn is_initialised(&self) -> bool {
        // SAFETY: the query takes a place for an int.
        answer::<c_int>(|flag| unsafe { self.queries.initialized(flag) }).is_none_or(|flag| flag != 0)
    }
}

fn abi_of(library: &Library, queries: &Queries) -> Option<Abi> {
    // MPICH 5 has this function under both its ABIs. Only its own has the duplication function.
    // SAFETY: the query takes places for two ints.
    let standard = answer::<c_int>(|major| unsafe { queries.abi_version(major, place(&mut 0)) }) == Some(1);
    if library.symbol(c"MPIR_Dup_fn").is_some() {
        Some(abi::MPICH)
    } else if standard {
        Some(abi::STANDARD)
    } else {
        library.symbol(c"ompi_mpi_comm_world").map(|_| abi::OPEN_MPI)
    }
}

fn version(queries: &Queries) -> String {
    // Twice the largest MPI_MAX_LIBRARY_VERSION_STRING.
    let mut text = vec![0u8; 16384];
    // SAFETY: the buffer is long enough for any MPI's text.
    unsafe { queries.library_version(text.as_mut_ptr() as usize, place(&mut 0)) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
    text.split([',', '\n']).next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Mpi {
    fn new(abi: Abi, library: &Library) -> Option<Mpi> {
        let handle = |predefined| match predefined {
            Predefined::Value(value) => Some(value),
            // The program may have its own copy of the global, which is then the one in use.
            Predefined::Symbol(name) => {
                next::dlsym(libc::RTLD_DEFAULT, name).or_else(|| library.symbol(name))
            }
        };
        let ask = Queries::find(library);
        Some(Mpi {
            comm_world: handle(abi.comm_world)?,
            comm_null: handle(abi.comm_null)?,
            datatype_null: handle(abi.datatype_null)?,
            request_null: handle(abi.request_null)?,
            message_no_proc: handle(abi.message_no_proc)?,
            no_op: handle(abi.no_op)?,
            byte: handle(abi.byte)?,
            handle_mask: usize::MAX >> (64 - 8 * abi.handle_size),
            fills_isendrecv_status: abi.status_layout != StatusLayout::Mpich
                && !version(&ask).starts_with("MPICH"),
            ask,
            abi,
        })
    }

    /// Whether asking about a handle could raise no error that the program's own call would not.
    /// `null` is the null handle of its kind. MPICH keeps the kind in bits 26 to 29.
    pub fn is_plausible(&self, handle: Handle, null: Handle) -> bool {
        handle != null && handle != 0 && (self.abi.handle_size == 8 || (handle ^ null) & 0x3C00_0000 == 0)
    }

    /// # Safety
    /// `array` must hold more than `index` handles.
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: passed on to the caller.
        unsafe {
            if self.abi.handle_size == 4 {
                *(array as *const u32).add(index) as usize
            } else {
                *(array as *const usize).add(index)
            }
        }
    }

    /// The bytes that a completed operation received, unless it was cancelled.
    ///
    /// # Safety
    /// MPI must have filled the status.
    #[inline(always)]
    pub unsafe fn bytes_in(&self, status: usize) -> u64 {
        // SAFETY: passed on to the caller.
        unsafe {
            let word = |index: usize| *(status as *const u32).add(index);
            match self.abi.status_layout {
                StatusLayout::OpenMpi => ((status + 16) as *const u64).read_unaligned(),
                StatusLayout::Mpich => u64::from(word(0)) | u64::from(word(1) >> 1) << 32,
                StatusLayout::Opaque => answer::<i64>(|count| self.ask.elements(status, self.byte, count))
                    .map_or(0, |count| count.max(0) as u64),
            }
        }
    }

    /// Only for a request that the program tried to cancel: Open MPI 4 leaves garbage in a file's.
    ///
    /// # Safety
    /// As for `bytes_in`.
    #[cold]
    pub unsafe fn was_cancelled(&self, status: usize) -> bool {
        // SAFETY: passed on to the caller.
        answer::<c_int>(|flag| unsafe { self.ask.test_cancelled(status, flag) }).is_some_and(|flag| flag != 0)
    }
}

/// Room for one status of any ABI.
pub type Status = [u64; 4];
