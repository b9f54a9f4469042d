openapi: 3.1.0
info:
  title: genrestream
  version: "0.2.0"
  description: The HTTP API. api.md explains it, and events.md the WebSocket. Answers may gain keys.
servers:
  - url: http://127.0.0.1:8740
security: [token: [], tokenInQuery: []]

paths:
  /now:
    get:
      operationId: now
      summary: The present state of every source, or of one
      security: &live [{}, token: [], tokenInQuery: []]
      parameters: [$ref: "#/components/parameters/sources"]
      responses:
        "200":
          description: With one `source`, its state alone
          content:
            application/json:
              schema:
                oneOf:
                  - $ref: events.schema.json#/$defs/now
                  - $ref: events.schema.json#/$defs/source_now
        default: &line {$ref: "#/components/responses/line"}
  /healthz:
    get:
      operationId: health
      summary: Whether predictions flow
      security: *live
      responses:
        "200": {$ref: "#/components/responses/health"}
        "503": {$ref: "#/components/responses/health"}
        default: *line
  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      security: *live
      responses:
        "200": {description: Its text format, content: {text/plain: {}}}
        default: *line

  /api/reload:
    post:
      operationId: reload
      summary: Read the configuration file again
      security: &owner [owner: []]
      responses:
        "200":
          description: A changed `[server]` table needs a restart
          content:
            application/json:
              schema:
                type: object
                required: [sources, needs_restart]
                properties: {sources: {type: integer}, needs_restart: {type: boolean}}
        default: &refusal {$ref: "#/components/responses/refusal"}

  /api/sources:
    get:
      operationId: listSources
      summary: List the sources
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [sources]
                properties:
                  sources: {type: array, items: {$ref: "#/components/schemas/Source"}}
        default: *refusal
    post:
      operationId: addSource
      summary: Add a station
      security: *owner
      requestBody: &station {$ref: "#/components/requestBodies/station"}
      responses:
        "201": &source {$ref: "#/components/responses/source"}
        default: *refusal
  /api/sources/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: getSource
      summary: One source
      responses: {"200": *source, default: *refusal}
    put:
      operationId: putSource
      summary: Add or replace a station, or retry one that was set aside
      security: *owner
      requestBody: *station
      responses: {"200": *source, "201": *source, default: *refusal}
    patch:
      operationId: patchSource
      summary: Change some keys of a station; null takes one back to its default
      security: *owner
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              propertyNames:
                enum:
                  [name, input, model, silence_db, bpm_range, dead_air_s, stall_s, charset, paused, clips,
                   timezone, dayparts, expect, expect_share, expect_minutes]
              examples: [{paused: true, timezone: null}]
      responses: {"200": *source, default: *refusal}
    delete:
      operationId: removeSource
      summary: Stop and remove a station, and keep its history
      security: *owner
      responses: &nothing {"204": {description: Done}, default: *refusal}
  /api/sources/{name}/title:
    parameters: [$ref: "#/components/parameters/name"]
    put:
      operationId: setTitle
      summary: Say what a source is playing
      security: *owner
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [title]
              properties:
                title: &maybeText {type: [string, "null"]}
                artist: *maybeText
      responses: *nothing
  /api/trials:
    post:
      operationId: tryStation
      summary: Try a station without adding it
      security: *owner
      requestBody: *station
      responses:
        "200":
          description: The verdict
          content:
            application/json:
              schema:
                type: object
                required: [plays, reason, title]
                properties: {plays: {type: boolean}, reason: *maybeText, title: *maybeText}
        default: *refusal
  /api/searches:
    post:
      operationId: searchStations
      summary: Search the directory of stations
      security: *owner
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [words]
              properties: {words: {type: string}}
      responses:
        "200":
          description: The most voted first
          content:
            application/json:
              schema:
                type: object
                required: [stations]
                properties:
                  stations: {type: array, maxItems: 30, items: {$ref: "#/components/schemas/Listing"}}
        default: *refusal

  /api/models:
    get:
      operationId: listModels
      summary: The models in use
      responses:
        "200":
          description: With the count of corrections that can teach
          content:
            application/json:
              schema:
                type: object
                required: [corrections, models]
                properties:
                  corrections: {type: integer}
                  models: {type: array, items: {$ref: "#/components/schemas/Model"}}
        default: *refusal
  /api/models/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    put:
      operationId: chooseLesson
      summary: Switch to a lesson, or with null back to the original
      security: *owner
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [lesson]
              properties: {lesson: *maybeText}
      responses:
        "200": {$ref: "#/components/responses/model"}
        default: *refusal
  /api/models/{id}/lessons:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: teach
      summary: Start to teach it the corrections
      security: *owner
      responses:
        "202": {$ref: "#/components/responses/model"}
        default: *refusal

  /api/segments:
    get:
      operationId: listSegments
      summary: One source's segments and shares, for up to 35 days
      parameters:
        - {name: source, in: query, required: true, schema: {type: string}}
        - &day {$ref: "#/components/parameters/day"}
        - &since {$ref: "#/components/parameters/since"}
        - &until {$ref: "#/components/parameters/until"}
        - {name: format, in: query, schema: {enum: [csv]}}
        - {name: q, in: query, description: Words that the rows of the CSV must hold, schema: {type: string}}
        - {name: label, in: query, description: The label that they must have, schema: {type: string}}
      responses:
        "200":
          description: In order of time
          content:
            application/json:
              schema:
                allOf:
                  - $ref: "#/components/schemas/Figures"
                  - $ref: "#/components/schemas/Segments"
            text/csv: {}
        default: *refusal
  /api/report:
    get:
      operationId: report
      summary: How the time divides, for up to 750 days, or 62 by the hour
      parameters:
        - $ref: "#/components/parameters/sources"
        - *day
        - *since
        - *until
        - {name: by, in: query, schema: {enum: [hour, day, hour-of-day, weekday, daypart]}}
        - {name: format, in: query, description: Both are CSV, schema: {enum: [csv, titles]}}
      responses:
        "200":
          description: Past twelve sources, only `together` has periods
          content:
            application/json:
              schema:
                type: object
                required: [sources, together, titles]
                properties:
                  sources:
                    type: array
                    items:
                      $ref: "#/components/schemas/Report"
                      required: [source, since, until]
                      properties: {source: {type: string}, since: {type: string}, until: {type: string}}
                  together: {$ref: "#/components/schemas/Report"}
                  titles:
                    description: Each title, and its plays
                    type: array
                    items: {type: array, prefixItems: [{type: string}, {type: integer}]}
            text/csv: {}
        default: *refusal
  /api/review:
    get:
      operationId: review
      summary: The 40 most doubtful segments of up to 100 days
      parameters: [$ref: "#/components/parameters/sources", *day, *since, *until]
      responses:
        "200":
          description: The most doubtful first
          content: {application/json: {schema: {$ref: "#/components/schemas/Segments"}}}
        default: *refusal
  /api/clips/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: getClip
      summary: A segment's clip
      responses:
        "200": {description: Ogg Opus, content: {audio/ogg: {}}}
        default: *refusal
  /api/corrections:
    post:
      operationId: correct
      summary: Change segments to a genre or a state, or with neither confirm them
      security: *owner
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [segments]
              properties:
                segments: {type: array, minItems: 1, maxItems: 1000, items: {type: string}}
                state: {enum: [speech, noise, silence, null]}
                genre: {type: [string, "null"], maxLength: 64}
                style: {type: [string, "null"], maxLength: 64}
      responses:
        "201":
          description: What undoes it
          content:
            application/json:
              schema: {type: object, required: [change], properties: {change: {type: string}}}
        default: *refusal
  /api/corrections/{change}:
    parameters: [{name: change, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: undoCorrection
      summary: Undo a change
      security: *owner
      parameters:
        - {name: segment, in: query, description: Only its part on this one, schema: {type: string}}
      responses: *nothing

  /api/alerts:
    get:
      operationId: listAlerts
      summary: 100 alerts, the newest first, and all that stand
      parameters:
        - {name: source, in: query, schema: {type: string}}
        - {name: before, in: query, description: That of the page before, schema: {type: string}}
      responses:
        "200":
          description: On the last page, `before` is null
          content:
            application/json:
              schema:
                type: object
                required: [alerts, before]
                properties:
                  alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}}
                  before: *maybeText
        default: *refusal
  /api/alerts/test:
    post:
      operationId: testAlerts
      summary: Send a test to every output that takes alerts
      security: *owner
      responses:
        "200":
          description: What each answered
          content:
            application/json:
              schema:
                type: object
                required: [outputs]
                properties:
                  outputs:
                    type: array
                    items:
                      type: object
                      required: [name, problem]
                      properties: {name: {type: string}, problem: *maybeText}
        default: *refusal

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "The file `token`. On loopback, only live data needs none."}
    tokenInQuery: {type: apiKey, in: query, name: token}
    owner: {type: http, scheme: bearer, description: The file `owner-token`}

  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}
    sources: {name: source, in: query, description: "Without it, all", schema: {type: array, items: {type: string}}}
    day: {name: day, in: query, description: "today (the default), yesterday or a date; not with since or until", schema: {type: string}}
    since: {name: since, in: query, description: "A day, a time, or so long ago: 7d", schema: {type: string}}
    until: {name: until, in: query, description: The same, schema: {type: string}}

  requestBodies:
    station:
      required: true
      content:
        application/json:
          schema:
            $ref: "#/components/schemas/Settings"
            unevaluatedProperties: false
            required: [input]
            properties:
              name: {type: [string, "null"], maxLength: 64, description: "Letters, digits, spaces and . - _"}
              input: {type: string, description: An http(s) URL}
              model: {enum: [default, deep, neural, light, paper]}

  responses:
    refusal:
      description: Nothing has changed
      headers:
        Retry-After:
          description: With 503 because too many reads are waiting, the seconds to wait
          schema: {type: integer}
      content:
        application/json:
          schema:
            type: object
            required: [error, detail]
            properties: {error: {type: string}, detail: {type: string}}
        text/html: {}
    line:
      description: A refusal
      content: {text/plain: {}, text/html: {}}
    source:
      description: The source
      content: {application/json: {schema: {$ref: "#/components/schemas/Source"}}}
    model:
      description: The model
      content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
    health:
      description: 503 is `failing`
      content:
        application/json:
          schema:
            type: object
            required: [status, sources, not_flowing, dropping, dropped_seconds, history, undelivered, encoder_share]
            properties:
              status: {enum: [ok, degraded, failing]}
              sources: {type: integer}
              not_flowing: &names {type: array, items: {type: string}}
              dropping: *names
              dropped_seconds: {type: number}
              history: {type: string}
              undelivered: {type: integer}
              encoder_share: {type: [number, "null"], minimum: 0, maximum: 1}

  schemas:
    Settings:
      description: configuration.md has their meanings and defaults.
      type: object
      properties:
        silence_db: {type: number, exclusiveMinimum: -120, exclusiveMaximum: 0}
        bpm_range: {type: array, minItems: 2, maxItems: 2, items: {type: number, minimum: 30, maximum: 300}}
        dead_air_s: {type: number, minimum: 2, maximum: 86400}
        stall_s: {type: number, minimum: 1, maximum: 3600}
        charset: *maybeText
        paused: {type: boolean}
        clips: {type: [boolean, "null"]}
        timezone: *maybeText
        dayparts: {type: [object, "null"], additionalProperties: {type: string}}
        expect: *names
        expect_share: {type: number, exclusiveMinimum: 0, maximum: 1}
        expect_minutes: {type: number, minimum: 0.25, maximum: 1440}
    Source:
      type: object
      required: [name, added, kept, model, status, reason, settings]
      properties:
        name: {type: string}
        added: {type: boolean}
        kept: {type: boolean}
        model: {type: string}
        status: {$ref: events.schema.json#/$defs/condition}
        reason: *maybeText
        settings: {$ref: "#/components/schemas/Settings", unevaluatedProperties: false}
    Listing:
      type: object
      required: [id, name, url, tags, country, codec, bitrate, votes]
      properties:
        id: {type: string}
        name: {type: string}
        url: {type: string}
        tags: *names
        country: {type: string}
        codec: {type: string}
        bitrate: {type: integer, description: "kbit/s; 0 if unknown"}
        votes: {type: integer}
    Model:
      type: object
      required: [id, sources, lessons, lesson, learning, problem]
      properties:
        id: {type: string}
        sources: *names
        lessons: {type: array, items: {type: object, required: [id], properties: {id: {type: string}}}}
        lesson: *maybeText
        learning: {type: boolean}
        problem: *maybeText
    Part:
      type: object
      required: [seconds, share]
      properties: {seconds: {type: number}, share: {$ref: events.schema.json#/$defs/share}}
    Figures:
      type: object
      required: [shares, styles, music, talk, monitored, not_monitored_seconds]
      properties:
        shares: &parts {type: object, additionalProperties: {$ref: "#/components/schemas/Part"}}
        styles: *parts
        music: {$ref: "#/components/schemas/Part"}
        talk: {$ref: "#/components/schemas/Part"}
        monitored: {$ref: events.schema.json#/$defs/share}
        not_monitored_seconds: {type: number}
    Report:
      $ref: "#/components/schemas/Figures"
      required: [periods]
      properties:
        periods:
          type: [array, "null"]
          items:
            $ref: "#/components/schemas/Figures"
            required: [period]
            properties: {period: *maybeText}
    Segments:
      type: object
      required: [segments]
      properties:
        segments: {type: array, items: {$ref: "#/components/schemas/Segment"}}
    Segment:
      type: object
      required:
        [id, source, started, ended, seconds, label, state, genre, confidence, sure, title, model, style,
         style_sure, bpm, key, corrected, original, original_confidence, clip]
      properties:
        id: {type: string}
        source: {type: string}
        started: &time {type: string, format: date-time}
        ended: *time
        seconds: {type: number}
        label: {type: string}
        state: {enum: [warming, music, speech, noise, silence, advert]}
        genre: *maybeText
        confidence: {type: number}
        sure: {type: boolean}
        title: *maybeText
        model: *maybeText
        style: *maybeText
        style_sure: {type: boolean}
        bpm: {type: [number, "null"]}
        key: *maybeText
        corrected: {enum: [owner, song, null]}
        original: *maybeText
        original_confidence: {type: [number, "null"]}
        clip: {type: boolean}
    Alert:
      type: object
      required: [id, source, kind, started, ended, reason, times, recovered]
      properties:
        id: {type: string}
        source: {type: string}
        kind: {enum: [down, dead_air, off_format, test]}
        started: *time
        ended: {type: [string, "null"], format: date-time}
        reason: {type: string}
        times: {type: integer}
        recovered: {type: boolean}
