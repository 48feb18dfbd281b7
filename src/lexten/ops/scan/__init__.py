"""Operations that keep every cell of a lane: running folds and sorts. Also sets and searches."""
