"""The `stretto.v1` gRPC API: `.proto` files and the code generated from them."""
