"""Operations that write a collection: management, refits, export and import."""
