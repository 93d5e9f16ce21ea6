# What both jobs may ask of Nomad: their settings and keys, and whether their machine is drained.
namespace "default" {
  variables {
    path "cloche" {
      capabilities = ["read"]
    }
  }
}

node {
  policy = "read"
}
