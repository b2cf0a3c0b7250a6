//! The project in which the commands of the docs run. Its branch has a bug, which its test finds.

use crate::common::Sandbox;
use crate::page::{files, read};

pub const BUG: &str = "now <= session";
pub const MENDED: &str = "now >= session";

const ON_MAIN: [(&str, &str); 7] = [
    (".gitignore", "__pycache__\n"),
    ("README.md", "\n"),
    ("src/lib.rs", "\n"),
    ("src/auth.py", "def can_log_in(user):\n    return user[\"active\"]\n"),
    ("src/session.py", "def is_expired(session, now):\n    return now >= session[\"expires\"]\n"),
    ("test_session.py", "from src.session import is_expired\n\nassert is_expired({\"expires\": 0}, 3600)\n"),
    (
        "tickets.txt",
        "The export crashes on an empty list.\nPlease add a dark theme.\nWhere are my invoices?\n",
    ),
];

pub fn make(sandbox: &Sandbox) {
    for path in [files("examples", "py"), files("workflows", "py")].concat() {
        sandbox.write(&path, read(&path));
    }
    sandbox.write("review.py", read("examples/review.py"));
    for (path, text) in ON_MAIN {
        sandbox.write(path, text);
    }
    sandbox.make_repository();
    sandbox.git(&["checkout", "-qb", "grace-period"]);
    let changed = sandbox.read("src/session.py").replace(MENDED, BUG);
    sandbox.write("src/session.py", format!("{} + 60\n", changed.trim_end()));
    sandbox.git(&["commit", "-qam", "Give sessions a grace period"]);
}
