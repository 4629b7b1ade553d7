"""What the gRPC servers share: whom they admit, their health, and their errors."""
