//! Spends 60, 30 and 10% of 1.5 s in three functions.

unsafe extern "C" {
    safe fn clock() -> i64;
}

macro_rules! spin {
    ($name:ident, $microseconds:literal) => {
        #[inline(never)]
        fn $name() {
            let until = clock() + $microseconds;
            while clock() < until {
                (0..200_000).for_each(|turn| _ = std::hint::black_box(turn));
            }
        }
    };
}

spin!(large, 900_000);
spin!(middle, 450_000);
spin!(small, 150_000);

fn main() {
    large();
    middle();
    small();
    std::hint::black_box(());
}
