//! A pipeline whose surroundings fail: it loses nothing, heals, stays small and says what is wrong.

mod suite;
