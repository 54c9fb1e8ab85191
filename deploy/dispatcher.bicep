metadata description = 'cloudmail-dispatch as a container app without ingress.'

param name string
param location string
param environmentId string
param image string
param privateRegistry bool
param identityId string
param accountName string
param lanes { high: string, normal: string, low: string }
param minReplicas int
param maxReplicas int
param settings object
@secure()
param secrets object

var healthPort = 8080

func secretName(variable string) string => toLower(replace(variable, '_', '-'))

var plainVariables = [for setting in items(settings): { name: setting.key, value: string(setting.value) }]
var secretVariables = [for secret in items(secrets): { name: secret.key, secretRef: secretName(secret.key) }]

resource app 'Microsoft.App/containerApps@2025-01-01' = {
  name: '${name}-dispatch'
  location: location
  identity: {
    type: 'UserAssigned'
    userAssignedIdentities: { '${identityId}': {} }
  }
  properties: {
    environmentId: environmentId
    configuration: {
      activeRevisionsMode: 'Single'
      registries: privateRegistry ? [{ server: split(image, '/')[0], identity: identityId }] : []
      secrets: [for secret in items(secrets): { name: secretName(secret.key), value: secret.value }]
    }
    template: {
      // The dispatcher takes up to 30 s to finish its relay calls. A kill before then could repeat those mails.
      terminationGracePeriodSeconds: 60
      containers: [
        {
          name: 'dispatcher'
          image: image
          resources: { cpu: json('0.5'), memory: '1Gi' }
          env: concat(plainVariables, secretVariables)
          // No probe asks /readyz: Container Apps restarts a replica that stays unready, as all do in a provider's outage.
          probes: [
            {
              type: 'Startup'
              httpGet: { path: '/healthz', port: healthPort }
              periodSeconds: 6
              timeoutSeconds: 5
              failureThreshold: 10
            }
            {
              type: 'Liveness'
              httpGet: { path: '/healthz', port: healthPort }
              periodSeconds: 20
              timeoutSeconds: 5
              failureThreshold: 3
            }
          ]
        }
      ]
      scale: {
        minReplicas: minReplicas
        maxReplicas: maxReplicas
        rules: [
          for lane in items(lanes): {
            name: '${lane.key}-priority'
            custom: {
              type: 'azure-queue'
              identity: identityId
              metadata: {
                accountName: accountName
                queueName: lane.value
                queueLength: '100'
                // By default hidden messages count, so mail scheduled for next month would hold replicas until then.
                queueLengthStrategy: 'visibleonly'
              }
            }
          }
        ]
      }
    }
  }
}
