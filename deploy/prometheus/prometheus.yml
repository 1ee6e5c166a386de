global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: foretrace # the rules go by this name
    # In Compose this name has an address for each worker, and so has that of the headless Service in Kubernetes.
    dns_sd_configs:
      - names: [foretrace]
        type: A
        port: 8000
