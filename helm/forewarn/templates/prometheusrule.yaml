{{- if .Values.prometheusRule.enabled }}
{{- $file := .Values.prometheusRule.content | default (.Files.Get "files/rules.yml") | fromYaml }}
{{- if not $file.groups }}
{{- fail "`prometheusRule.content` has no `groups`: set it to what `forewarn export rules` prints" }}
{{- end }}
{{- /* The bundled file's links start with placeholders. A link with no address to put there is left out. */}}
{{- $alerter := (include "forewarn.config" . | fromYaml).alerter }}
{{- $addresses := dict "http://alerter.invalid" $alerter.external_url "http://grafana.invalid" $alerter.grafana_url }}
{{- range $file.groups }}
{{- range $rule := .rules }}
{{- range $name, $text := $rule.annotations }}
{{- range $placeholder, $address := $addresses }}
{{- if hasPrefix $placeholder $text }}
{{- if $address }}
{{- $_ := set $rule.annotations $name (replace $placeholder (trimSuffix "/" $address) $text) }}
{{- else }}
{{- $_ := unset $rule.annotations $name }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- /* The operator refuses a PrometheusRule of over 512 KiB, and `kubectl apply` any object of over 256 KiB. */}}
{{- $parts := list }}
{{- $part := list }}
{{- range $file.groups }}
{{- if and $part (gt (append $part . | toJson | len) 200000) }}
{{- $parts = append $parts $part }}
{{- $part = list }}
{{- end }}
{{- $part = append $part . }}
{{- end }}
{{- range $index, $groups := append $parts $part }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "forewarn.metadata" (list $ (eq $index 0 | ternary "" (printf "-%d" (add1 $index))) $.Values.prometheusRule.labels) }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
