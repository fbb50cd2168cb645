mod file_io;
pub mod graph;
mod limits;
pub mod lower;
pub mod model;
pub mod options;
pub mod pir;
pub mod problem;
pub mod tensor;
