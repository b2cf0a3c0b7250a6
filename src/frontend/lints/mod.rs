pub mod unknown_name;
