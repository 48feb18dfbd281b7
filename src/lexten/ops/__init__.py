"""Operations on ``Entries``: elementwise, reduce, index, rearrange and scan."""
