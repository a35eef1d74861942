//! Topologies, links, patterns and `map`.

use crate::harness::{Scratch, Table};
use crate::matrices::{csv, irregular, stencil};
use crate::mpis::OPEN_MPI;

fn hop_bytes(matrix: &Table) -> f64 {
    matrix.0.iter().map(|row| row.number("hops") * row.number("bytes")).sum()
}

/// Maps `m.csv`, checks the promises, and returns the average hops before and after.
fn mapped(scratch: &Scratch, topology: &str, per_node: usize) -> [f64; 2] {
    let options = format!("--topology {topology} --ranks-per-node {per_node}");
    let first = scratch.run(&format!("rankscope map m.csv {options} | tee placed.csv"));
    assert_eq!(first.out, scratch.run(&format!("rankscope map m.csv {options}")).out);
    let nodes = Table::parse(&first.out).lines("node");
    assert!(nodes.chunk_by(|a, b| a == b).all(|ranks| ranks.len() <= per_node));
    let promised = |label: &str, column: usize| {
        let line = first.err.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap();
        line.split_whitespace().nth(column).unwrap().replace(',', "")
    };
    [(0, ""), (1, "--placement placed.csv")].map(|(column, placement)| {
        let [matrix, links] =
            ["matrix", "links"].map(|table| scratch.table(&format!("m.csv {table} {options} {placement}")));
        let hops = hop_bytes(&matrix) / matrix.sum("bytes");
        assert_eq!(links.sum("bytes"), hop_bytes(&matrix));
        assert_eq!(promised("average hops", column), format!("{hops:.2}"));
        assert_eq!(
            promised("bytes that leave a node", column),
            (matrix.sum("bytes") - matrix.with("hops", "0").sum("bytes")).to_string()
        );
        assert_eq!(promised("bytes on the busiest link", column), links.0[0].text("bytes"));
        hops
    })
}

#[test]
fn shuffled_stencils_are_recognised_and_get_the_best_placement() {
    let scratch = Scratch::new();
    // With 16 to a node, 4 × 4 tiles keep three quarters of the edges inside.
    let cases: [(&[u32], _, _, _, _, _); 5] = [
        (&[8, 8], true, "torus:8x8", 1, 1.0, "2-D stencil of 8×8, periodic"),
        (&[4, 4, 4], true, "torus:4x4x4", 1, 1.0, "3-D stencil of 4×4×4, periodic"),
        (&[5, 5], false, "mesh:9x9", 1, 1.0, "2-D stencil of 5×5."),
        (&[32], true, "mesh:4x4x2", 1, 1.0, "ring of 32"),
        (&[16, 16], true, "torus:4x4", 16, 0.25, "16×16"),
    ];
    for (sizes, periodic, topology, per_node, best, pattern) in cases {
        scratch.write("m.csv", csv(&stencil(sizes, periodic)));
        let hops = mapped(&scratch, topology, per_node)[1];
        // A mesh has no link to close a snake with.
        assert!(hops == best || topology == "mesh:4x4x2" && hops <= 34.0 / 32.0, "{hops} on {topology}");
        let report = scratch.run("rankscope report m.csv matrix | tr -s '\\n ' ' '").out;
        assert!(report.contains(pattern), "{report}");
    }
    for (edges, pattern) in [
        ((1..9).map(|worker| (0, worker, 5)).collect(), "master and workers"),
        (itertools::Itertools::tuple_combinations(0..6).map(|(a, b)| (a, b, 5)).collect(), "all-to-all"),
    ] {
        scratch.write("m.csv", csv(&edges));
        assert!(scratch.run("rankscope report m.csv matrix | tr -s '\\n ' ' '").out.contains(pattern));
    }
}

#[test]
fn an_irregular_mesh_gains_on_every_kind_of_network() {
    let scratch = Scratch::new();
    scratch.write("m.csv", csv(&irregular(100, 2)));
    scratch.write(
        "topology.conf",
        "SwitchName=s0 Nodes=a[01-10]\nSwitchName=s1 Nodes=b[1-10]\nSwitchName=top Switches=s[0-1]\n",
    );
    for (topology, per_node) in [
        ("torus:5x5x4", 1),
        ("mesh:200x200", 3),
        ("fat-tree:4x4x2", 4),
        ("dragonfly:2x4x5", 3),
        ("slurm:topology.conf", 6),
    ] {
        let [before, after] = mapped(&scratch, topology, per_node);
        assert!(after < 0.55 * before, "{before} to {after} on {topology}");
    }
    // A second search, from the best so far, never loses.
    let again = "rankscope map m.csv --topology slurm:topology.conf --ranks-per-node 6 --placement placed.csv -o again.csv";
    let hops = |file: &str| {
        hop_bytes(&scratch.table(&format!("m.csv matrix --topology slurm:topology.conf --placement {file}")))
    };
    scratch.run(again);
    assert!(hops("again.csv") <= hops("placed.csv"));
}

#[test]
fn mpirun_binds_ranks_as_the_rankfile_says() {
    let scratch = Scratch::new();
    OPEN_MPI.build(&scratch, "$P/mpi/pairs.c", "");
    scratch.run(&format!("rankscope run -o p -- {} ./program", OPEN_MPI.launcher(4)));
    let map = "rankscope map p --ranks-per-node 2";
    let nodes = Table::parse(&scratch.run(map).out);
    assert_eq!([0, 1].map(|rank| nodes.0[rank].text("node")), [2, 3].map(|rank| nodes.0[rank].text("node")));
    // Both nodes are this machine, and the slots of the second fall on the same two cores.
    scratch.run(&format!("{map} --format rankfile | sed 's/+n./localhost/' > ranks"));
    let ran = scratch
        .run(&format!("{} --use-hwthread-cpus --rankfile ranks ./program | sort", OPEN_MPI.launcher(4)));
    let core = |line: &str| line.rsplit([' ', '=']).next() == Some("0");
    assert_eq!(
        ran.out.lines().map(core).collect::<Vec<_>>(),
        scratch.read("ranks").lines().map(core).collect::<Vec<_>>()
    );

    scratch.run("rankscope export p --format send-bytes");
    let columns = "source destination bytes hops";
    assert_eq!(
        scratch.table("send_bytes.matrix matrix --topology mesh:4").lines(columns),
        scratch.table("p matrix --topology mesh:4").lines(columns)
    );
    assert_eq!(scratch.table("send_bytes.matrix matrix").0[0].text("messages"), "");
    scratch.refused("truncate -s 100 send_bytes.matrix; rankscope report send_bytes.matrix", "cut short");
}

#[test]
fn files_read_the_same_however_they_were_saved_or_name_their_mistake() {
    let scratch = Scratch::new();
    let matrix = |text: &str, options: &str| {
        scratch.write("m.csv", text);
        scratch.table(&format!("m.csv matrix {options}")).lines("source destination bytes hops")
    };
    let clean = "source,destination,bytes\n0,1,1500\n2,0,7\n";
    let saved = "\u{FEFF}Traffic, run 3\r\n\r\nBytes; SOURCE ;\"Destination\"\r\n# a comment\r\n1,5E+3;0;1\r\n;;\r\n7.0;2;0\r\n";
    assert_eq!(matrix(saved, "--topology mesh:3"), matrix(clean, "--topology mesh:3"));
    scratch.write("t.conf", "\u{FEFF}# racks\r\n\r\nswitchname = a  NODES=n[1-2] LinkSpeed=9 # one\r\nSwitchName=b \\\r\n Nodes=n3\r\nSwitchName=top Switches=a, b\r\n");
    scratch.write("p.csv", "Node\tRank\r\nn3\t0\r\n\r\nN1\t1\r\nn3.site\t2\r\n");
    assert_eq!(matrix(clean, "--topology slurm:t.conf --placement p.csv"), ["0 1 1500 4", "2 0 7 0"]);

    let report = "rankscope report m.csv";
    scratch.write("error.csv", "source,destination,bytes\n#1,0,5\n#N/A,1,1500\n2,0,7\n");
    scratch.refused("rankscope report error.csv", "line 3: \"N/A\" is not");
    scratch.refused(&format!("{report} --topology torus:2"), "3 ranks need 3");
    scratch.refused(
        &format!("printf 'rank,node\\n0,0\\n\\n0,1\\n' > p.csv; {report} --placement p.csv"),
        "line 4: rank 0 has been placed",
    );
    scratch.refused(
        &format!("printf 'rank,node\\n0,0\\n' > p.csv; {report} --placement p.csv"),
        "no node for ranks 1-2",
    );
    scratch.refused(
        &format!("echo SwitchName=c Switches=d >> t.conf; {report} --topology slurm:t.conf"),
        "line 7: no line defines the switch d",
    );
    scratch.refused("rankscope map m.csv --topology mesh:3 -o ./m.csv", "is being read");
    scratch.write("q.csv", "# source,destination,bytes,note\n0,1,100,\"5 inch\n1,2,900,x\n");
    scratch.refused("rankscope report q.csv", "line 2: a quotation mark");
    scratch.refused(
        &format!("echo 1,2,1.024 >> m.csv; {report}"),
        "line 4: \"1.024\" could have decimals or thousands",
    );
}
