//! Gives the program each signal exactly once.
//!
//! A signal that is sent to rankscope alone must be passed on. One that is sent to the process
//! group, or to every process of a job in turn as `scancel` does, has reached the program already.
//! Nothing in the signal tells the two apart. So a witness stands in the same group, a process that
//! nobody has reason to signal on its own. What it got too, the program got.
//!
//! - `inbox`: takes signals as data, and sends them on.
//! - `witness`: starts that process and hears its reports. `witness_process`: what it does.
//! - `ledger`: matches rankscope's signals with the witness's.
//! - `relay`: decides where each signal goes, and stops rankscope along with the program.

mod inbox;
mod ledger;
mod relay;
mod witness;
mod witness_process;

pub use inbox::Inbox;
pub use relay::Relay;
pub use witness::Witness;
