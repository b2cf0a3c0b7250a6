//! Every question and change that git is asked for.
