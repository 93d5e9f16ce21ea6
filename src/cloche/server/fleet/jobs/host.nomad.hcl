# Cloche's host service, on every machine whose Nomad client has the meta key cloche_host.

variable "cloche" {
  description = "The program, at the same path on every machine. A new path is an upgrade."
  default     = "/opt/cloche/bin/cloche"
}

variable "release" {
  description = "Any change restarts the servers, one at a time."
  default     = ""
}

variable "home" {
  description = "What it keeps between restarts. A machine can name another, as cloche_home."
  default     = "/var/lib/cloche"
}

job "cloche-host" {
  type = "system"

  constraint {
    attribute = "${meta.cloche_host}"
    operator  = "is_set"
  }

  update {
    max_parallel     = 1
    min_healthy_time = "3s"
    healthy_deadline = "9m"
  }

  meta {
    release = var.release
  }

  group "host" {
    network {
      port "health" { static = 7429 }
      port "fleet" { static = 7430 }
      port "fleet_pipes" { static = 7431 }
    }

    restart {
      attempts = 1000
      interval = "1h"
      delay    = "2s"
      mode     = "delay"
    }

    # Its lease decides what it may run while it is cut off.
    disconnect {
      lost_after = "720h"
      replace    = false
    }

    task "host" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = [
          "-c", "CLOCHE_HOME=$(cat local/home) exec \"$@\"", "sh",
          var.cloche, "serve", "--config", "${NOMAD_SECRETS_DIR}/config.toml",
          "--host", "${NOMAD_IP_health}", "--port", "${NOMAD_PORT_health}", "--allow-plain-http",
        ]
      }

      # For asking Nomad, when it is stopped, whether that is a drain.
      identity {
        env = true
      }
      env {
        CLOCHE_NOMAD_NODE = "${node.unique.id}"
      }

      # The time that a drain has. The client's max_kill_timeout must allow it.
      kill_timeout = "9m"

      template {
        destination = "local/home"
        data        = "{{ or (env \"meta.cloche_home\") \"${var.home}\" }}"
      }

      template {
        destination = "secrets/config.toml"
        perms       = "600"
        data        = <<-END
          {{ with nomadVar "cloche" }}{{ .config }}{{ end }}

          [node]
          keys = "{{ env "NOMAD_SECRETS_DIR" }}/keys"
          address = "{{ env "NOMAD_IP_fleet" }}"
          port = {{ env "NOMAD_PORT_fleet" }}
          role = "host"
          name = "{{ env "node.unique.name" }}"
          region = "{{ env "meta.cloche_region" }}"
          labels = "{{ env "meta.cloche_labels" }}"
          # Sandboxes are kept out of the task's cgroup, which ends with the task.
          cgroup = "cloche"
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
        name     = "cloche-host"
        provider = "nomad"
        port     = "health"
        check {
          type     = "http"
          path     = "/healthz"
          interval = "3s"
          timeout  = "3s"
          check_restart {
            limit = 10
            grace = "5m"
          }
        }
      }

      # For the server alone. Nomad neither counts nor limits its sandboxes.
      resources {
        cpu    = 1000
        memory = 2048
      }
    }
  }
}
