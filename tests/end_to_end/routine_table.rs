//! The tables of routines and of ABIs, against the headers and libraries of real MPIs.

#[expect(dead_code, reason = "only the constants are checked here")]
#[path = "../../wrappers/src/mpi/abi.rs"]
mod abi;
#[expect(dead_code, reason = "the build script uses the rest")]
#[path = "../../wrappers/build/table.rs"]
mod table;

use std::collections::BTreeSet;

use regex_lite::Regex;

use crate::harness::Scratch;
use crate::mpis;

/// Routines that are left unwrapped on purpose, because they are local: they neither communicate,
/// wait nor do I/O. Each is a regular expression for the name after `MPI_`.
const LOCAL: [&str; 21] = [
    "(T|Info|Group|Type|Status|Errhandler|Error|Add_error|Remove_error|Aint|Abi|Attr|Keyval|Op)_.*",
    ".*_(c2f|f2c|toint|fromint)",
    ".*_(get|set|delete)_(attr|name|errhandler|info)",
    ".*_(free_keyval|call_errhandler)",
    "Get_(address|count|elements|elements_x|library_version|processor_name|version|hw_resource_info)",
    "(Pack|Unpack)(_external)?(_size)?",
    "Cart_(coords|get|map|rank|shift)",
    "Graph_(get|map|neighbors|neighbors_count)",
    "Dist_graph_neighbors(_count)?",
    "Cartdim_get|Graphdims_get|Topo_test|Dims_create",
    "Comm_(compare|get_parent|group|remote_group|remote_size|test_inter)",
    "File_get_(amode|atomicity|byte_offset|group|position|type_extent|view)",
    "Session_get_(nth_pset|num_psets|pset_info)",
    "Win_(get_group|shared_query)",
    "Buffer_attach|(Comm|Session)_attach_buffer",
    "Alloc_mem|Free_mem|Address",
    "Grequest_complete|Test_cancelled",
    "Is_thread_main|Query_thread",
    "Reduce_local",
    "Wtick|Wtime",
    // Predefined callbacks, in capitals.
    "[A-Z0-9_]+",
];

#[test]
fn each_abi_table_matches_its_header() {
    for mpi in mpis::all() {
        let scratch = Scratch::new();
        mpi.build(&scratch, "$P/mpi/abi.c", "");
        let abi = match (mpi.is_open_mpi, mpi.standard_abi) {
            (true, _) => abi::OPEN_MPI,
            (_, true) => abi::STANDARD,
            _ => abi::MPICH,
        };
        let handles = [
            abi.comm_world,
            abi.comm_null,
            abi.datatype_null,
            abi.request_null,
            abi.message_no_proc,
            abi.byte,
            abi.no_op,
        ];
        let handles = handles.map(|handle| match handle {
            abi::Predefined::Value(value) => value.to_string(),
            abi::Predefined::Symbol(name) => name.to_str().unwrap().into(),
        });
        let in_place = abi.in_place as i32;
        let ignore = abi.status_ignore as i32;
        let numbers = [
            abi.proc_null,
            abi.root,
            in_place,
            ignore,
            ignore,
            abi.thread_multiple,
            abi.cart,
            abi.graph,
            abi.dist_graph,
            abi.err_in_status,
            abi::UNDEFINED,
        ];
        let sizes = [abi.handle_size, abi.status_size, abi.status_error_offset];
        let ours = handles
            .into_iter()
            .chain(numbers.map(|number| number.to_string()))
            .chain(sizes.map(|size| size.to_string()));
        let printed = scratch.run("./program").out;
        assert_eq!(
            printed.lines().map(|line| line.split_once(' ').unwrap().1).collect::<Vec<_>>(),
            ours.collect::<Vec<_>>(),
            "{printed}"
        );
    }
}

#[test]
fn every_routine_that_an_mpi_exports_is_wrapped_or_known_to_be_local() {
    let symbols = table::routines().into_iter().flat_map(|routine| routine.symbols());
    let wrapped: BTreeSet<String> = symbols.map(|symbol| symbol.name).collect();
    let local = Regex::new(&format!("^MPI_({})(_c)?$", LOCAL.join("|"))).unwrap();
    for mpi in mpis::all() {
        let scratch = Scratch::new();
        mpi.build(&scratch, "$SAMPLES/ring.c", "");
        let exported = scratch.run("nm -D --defined-only $(ldd program | awk '$1 ~ /^libmpi(ch|_abi)?\\.so/ {print $3}') | awk '$2 ~ /[TW]/ {print $3}'").out;
        let routines: Vec<&str> = exported.lines().filter(|name| name.starts_with("MPI_")).collect();
        assert!(routines.len() > 300);
        let holes: Vec<_> =
            routines.into_iter().filter(|name| !wrapped.contains(*name) && !local.is_match(name)).collect();
        assert!(holes.is_empty(), "{mpi:?}: {holes:?}");
    }
}

/// A regular expression for the C type of an argument with this role, without `const`, and with
/// `*` for an array.
fn type_of(role: &str, large: bool) -> String {
    let count = if large { "MPI_Count" } else { "int" };
    match role {
        "_" => ".*".into(),
        "str" => r"char\*+".into(),
        "Callback" => r".*_(function|fn)(_c)?\*".into(),
        "SendBuffer" | "ReceiveBuffer" => r"void\*".into(),
        "SendCount" | "ReceiveCount" => count.into(),
        "SendCounts" | "ReceiveCounts" => format!(r"{count}\*"),
        "SendType" | "ReceiveType" => "MPI_Datatype".into(),
        "SendTypes" | "ReceiveTypes" => r"MPI_Datatype\*".into(),
        "Partitions" | "Destination" | "Source" | "Root" | "Length" | "Code" | "Tag" | "ReceiveTag" => {
            "int".into()
        }
        "Flag" | "Index" | "Indices" | "Completed" => r"int\*".into(),
        "Comm" | "NewComm" => r"MPI_Comm\*?".into(),
        "Operation" => "MPI_Op".into(),
        "FilePointer" => r"MPI_File\*".into(),
        "File" => "MPI_File".into(),
        "Message" | "Session" | "Request" | "Status" => format!(r"MPI_{role}\*"),
        "Requests" => r"MPI_Request\*".into(),
        "Statuses" => r"MPI_Status\*".into(),
        _ => panic!("no such role: {role}"),
    }
}

#[test]
fn each_routine_has_the_arguments_that_the_header_declares() {
    for mpi in mpis::all().iter().filter(|mpi| !mpi.is_open_mpi) {
        let scratch = Scratch::new();
        let header = scratch
            .run(&format!("echo '#include <mpi.h>' | {} -E -P -x c - | tr '\\n' ' '", mpi.compiler("mpicc")))
            .out;
        let parameter = Regex::new(r"^\s*(?:const )?(\w+)\s*(\**)\s*\w*\s*(\[\])?\s*$").unwrap();
        let mut checked = 0;
        for routine in table::routines() {
            for symbol in
                routine.symbols().iter().filter(|symbol| !symbol.fortran && symbol.name.starts_with("MPI_"))
            {
                let Some((_, rest)) = header.split_once(&format!(" {}(", symbol.name)) else { continue };
                let declared = rest
                    .split_once(')')
                    .unwrap()
                    .0
                    .split(',')
                    .filter(|text| !["void", "..."].contains(&text.trim()));
                let types = declared.map(|text| {
                    let parts = parameter.captures(text).unwrap_or_else(|| panic!("{}: {text}", symbol.name));
                    format!("{}{}{}", &parts[1], &parts[2], parts.get(3).map_or("", |_| "*"))
                });
                let large = symbol.large || routine.arguments.contains(&"Partitions".into());
                let pattern = routine
                    .arguments
                    .iter()
                    .map(|role| format!("({})", type_of(role, large).replace(".*", r"\S*")))
                    .collect::<Vec<_>>()
                    .join(" ");
                let types = types.collect::<Vec<_>>().join(" ");
                assert!(
                    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&types),
                    "{}({types}) is not {pattern}",
                    symbol.name
                );
                checked += 1;
            }
        }
        assert!(checked > 350, "only {checked} routines were found in the header");
    }
}
