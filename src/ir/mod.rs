//! The async IR: its instructions, lowering from a syntax tree, and the text dump.

mod compile;
mod dump;
mod lower;
mod op;
mod package;
mod program;

pub use compile::{Compiled, compile};
pub use lower::TooLarge;
pub use op::{
    ConstantId, FunctionId, GlobalId, Label, NameId, Op, Operands, Outcomes, Primitive, Reg, Shape,
    TemplateId,
};
pub use package::lower_package;
pub use program::{
    AdapterCall, Code, Constant, Function, FunctionKind, LinkedWorkflow, Parameters, Piece, PreparedCall,
    Program, Region, Spec, SpecialMethods, WrittenIn,
};
