"""What the gRPC servers share: where they listen, their health, and their errors."""
