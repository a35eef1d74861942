//! `report` on 65,536 ranks, beside a tenth as many, and on a million; and what the collector adds to memory.

use rankscope_format::chunk;
use rankscope_format::records::Record;

use crate::calls::MPIRUN;
use crate::generator::{generate, generate_with};
use crate::harness::Scratch;
use crate::measure::{first_release, numbers, show, show_ratio, time_and_memory};

/// Writes `p` and `q` with 6,554 and 65,536 ranks.
pub fn large_profiles(scratch: &Scratch) {
    scratch.run(&format!("rankscope run -o model -- {MPIRUN} -np 2 lmp -in $MELT -log none"));
    for (name, ranks) in [("p", 6554), ("q", 65536)] {
        generate(&scratch.path("model"), ranks, &scratch.path(name));
    }
}

pub fn compare() {
    let scratch = Scratch::new();
    large_profiles(&scratch);
    let [small, large] =
        ["p", "q"].map(|name| time_and_memory(&scratch, 3, &format!("rankscope report {name}")));
    show_ratio("report on 65,536 ranks", "s", large.0, "6,554", small.0);
    show_ratio("its memory", "MB", large.1, "6,554", small.1);

    scratch.run("rankscope condense q");
    let condensed = time_and_memory(&scratch, 3, "rankscope report q");
    show_ratio("the same once condensed", "s", condensed.0, "before", large.0);

    let job = format!("{MPIRUN} -np 2 time -a -o memory -f %M lmp -log none -screen none -in $MELT");
    scratch.run(&format!("{job}; rankscope run -- {job}"));
    let memory = numbers(&scratch.read("memory"));
    show(
        "memory added to a rank of LAMMPS",
        format!("{:.1} MB", (memory[2].max(memory[3]) - memory[0].max(memory[1])) * 1024.0 / 1e6),
    );

    crate::measure::build(&scratch, "cc", "new_stacks", "");
    let [alone, sampled] = ["", "rankscope run --rate 10000 --"]
        .map(|tool| numbers(&scratch.run(&format!("{tool} ./new_stacks")).out)[0]);
    show("memory added where every stack is new", format!("{:.1} MB", (sampled - alone) * 1024.0 / 1e6));
}

/// Version 0.1.0 has a chunk for each record.
fn encode_for_first_release(id: u64, records: Vec<Record>, bytes: &mut Vec<u8>) {
    let mut writer = chunk::Writer::new(id);
    for record in &records {
        writer.append(record, bytes);
    }
}

/// It needs 9 GB of disk.
pub fn million() {
    let mut scratch = Scratch::new();
    scratch.most_seconds = 1800;
    let job = format!("{MPIRUN} -np 2 lmp -in $MELT -log none");
    scratch.run(&format!("{} run -o first -- {job}; rankscope run -o model -- {job}", first_release()));
    generate_with(encode_for_first_release, &scratch.path("first"), 65536, &scratch.path("old"));
    generate(&scratch.path("model"), 1_000_000, &scratch.path("p"));
    scratch.run("rankscope condense p");
    let first = time_and_memory(&scratch, 3, &format!("{} report old", first_release()));
    let ours = time_and_memory(&scratch, 1, "rankscope report p");
    show_ratio("report on a million condensed ranks", "s", ours.0, "0.1.0 on 65,536", first.0);
    show_ratio("its memory", "MB", ours.1, "0.1.0 on 65,536", first.1);
}
