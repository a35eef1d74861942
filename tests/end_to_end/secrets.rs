//! A profile gets sent to other people, so it holds no password.

use crate::harness::Scratch;

const SCRIPT: &str = "touch in.dat; /bin/true --user=me -phunter2 --input in.dat hunter2 -n 4";

fn everything_in(scratch: &Scratch, profile: &str) -> String {
    format!("{:?}", crate::generator::records(&scratch.path(profile)))
}

#[test]
fn a_child_keeps_only_its_options_and_its_files_unless_all_is_asked_for() {
    let scratch = Scratch::new();
    scratch.write("script", SCRIPT);
    scratch.run("rankscope run -o p -- sh script 4; rankscope run --arguments -o all -- sh script");
    scratch.table("p processes").one("command", "/bin/true '--user=***' '-p***' --input in.dat '***' -n 4");
    assert!(!everything_in(&scratch, "p").contains("hunter2"));
    scratch
        .table("all processes")
        .one("command", "/bin/true '--user=me' -phunter2 --input in.dat hunter2 -n 4");
}

#[test]
fn the_typed_command_loses_its_credentials_and_the_program_gets_them() {
    let scratch = Scratch::new();
    let arguments = "--token hunter2 --api-key=hunter2 https://me:hunter2@example.org/data -steps 40";
    let ran =
        scratch.run(&format!("rankscope run -o p -- env DB_PASSWORD=hunter2 sh -c '/bin/echo {arguments}'"));
    assert_eq!(ran.out, format!("{arguments}\n"));
    assert!(!ran.err.contains("hunter2") && !everything_in(&scratch, "p").contains("hunter2"));
    assert!(everything_in(&scratch, "p").contains("https://***@example.org/data -steps 40"));
}
