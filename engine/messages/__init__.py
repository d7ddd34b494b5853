"""The message catalog: one `MessageCode` enumeration for each area of the product."""
