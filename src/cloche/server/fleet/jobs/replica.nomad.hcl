# Cloche's API replicas. Put a load balancer in front of their ports api, previews and ssh.

variable "cloche" {
  description = "The program, at the same path on every machine. A new path is an upgrade."
  default     = "/opt/cloche/bin/cloche"
}

variable "release" {
  description = "Any change restarts the servers, one at a time."
  default     = ""
}

variable "count" {
  default = 2
}

variable "ports" {
  description = "The last two must be previews.port and ssh.port of the settings."
  default     = { api = 7420, previews = 7443, ssh = 7422 }
}

job "cloche-replica" {
  update {
    max_parallel     = 1
    min_healthy_time = "3s"
    auto_revert      = true
  }

  meta {
    release = var.release
  }

  group "replica" {
    count = var.count

    network {
      port "api" { static = var.ports.api }
      port "previews" { static = var.ports.previews }
      port "ssh" { static = var.ports.ssh }
      port "fleet" { static = 7432 }
      port "fleet_pipes" { static = 7433 }
    }

    restart {
      attempts = 1000
      interval = "1h"
      delay    = "2s"
      mode     = "delay"
    }

    task "replica" {
      driver = "raw_exec"

      # With [tls] in the settings, it serves HTTPS. Without, the load balancer must.
      config {
        command = var.cloche
        args = [
          "serve", "--config", "${NOMAD_SECRETS_DIR}/config.toml",
          "--host", "${NOMAD_IP_api}", "--port", "${NOMAD_PORT_api}", "--allow-plain-http",
        ]
      }

      env {
        CLOCHE_HOME = "${NOMAD_TASK_DIR}/home"
      }

      kill_timeout = "20s"

      template {
        destination = "secrets/config.toml"
        perms       = "600"
        data        = <<-END
          {{ with nomadVar "cloche" }}{{ .config }}{{ end }}

          [node]
          keys = "{{ env "NOMAD_SECRETS_DIR" }}/keys"
          address = "{{ env "NOMAD_IP_fleet" }}"
          port = {{ env "NOMAD_PORT_fleet" }}
          role = "replica"
          name = "replica-{{ env "NOMAD_SHORT_ALLOC_ID" }}"
        END
      }

      dynamic "template" {
        for_each = {
          secrets_key = "secrets-key.json"
          api_key     = "api-key"
          authority   = "authority.pem"
          certificate = "node.pem"
        }
        content {
          destination = "secrets/keys/${template.value}"
          perms       = "600"
          data        = "{{ with nomadVar \"cloche\" }}{{ .${template.key} }}{{ end }}"
        }
      }

      service {
        name     = "cloche-replica"
        provider = "nomad"
        port     = "api"
        check {
          type     = "tcp"
          interval = "3s"
          timeout  = "3s"
          check_restart {
            limit = 10
            grace = "2m"
          }
        }
      }

      resources {
        cpu    = 1000
        memory = 1024
      }
    }
  }
}
