openapi: 3.1.0
info:
  title: genrestream
  version: "0.2.0"
  description: "The HTTP API of genrestream. api.md explains the API, and events.md explains the WebSocket. Later versions may add keys to the responses."
servers:
  - url: http://127.0.0.1:8740
security: [token: [], tokenInQuery: []]

paths:
  /now:
    get:
      operationId: now
      summary: Get the current state of every source or of one source
      security: &live [{}, token: [], tokenInQuery: []]
      parameters: [$ref: "#/components/parameters/sources"]
      responses:
        "200":
          description: "The state of every source. If the request names exactly one `source`, the response is the state of only that source."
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
      summary: Check whether the sources are producing predictions
      security: *live
      responses:
        "200": {$ref: "#/components/responses/health"}
        "503": {$ref: "#/components/responses/health"}
        default: *line
  /metrics:
    get:
      operationId: metrics
      summary: Get the metrics for Prometheus
      security: *live
      responses:
        "200": {description: The metrics in Prometheus's text format, content: {text/plain: {}}}
        default: *line

  /api/reload:
    post:
      operationId: reload
      summary: Reload the configuration file
      security: &owner [owner: []]
      responses:
        "200":
          description: "The configuration was reloaded. `needs_restart` is true if the `[server]` table has changed, because that table takes effect only after a restart."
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
          description: The list of all sources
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
      summary: Get one source
      responses: {"200": *source, default: *refusal}
    put:
      operationId: putSource
      summary: "Add or replace a station, or retry a station that was suspended for crashing worker processes"
      security: *owner
      requestBody: *station
      responses: {"200": *source, "201": *source, default: *refusal}
    patch:
      operationId: patchSource
      summary: Change some settings of a station. The value null resets a setting to its default.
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
      responses: &nothing {"204": {description: The request succeeded}, default: *refusal}
  /api/sources/{name}/title:
    parameters: [$ref: "#/components/parameters/name"]
    put:
      operationId: setTitle
      summary: Set the title of the track that a source is playing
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
      summary: "Test whether a station plays, without adding the station"
      security: *owner
      requestBody: *station
      responses:
        "200":
          description: "The result of the test. If the station does not play, `reason` says why."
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
          description: "The matching stations, starting with the station that has the most votes"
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
      summary: List the models in use
      responses:
        "200":
          description: "The models in use, and the number of corrections that a model can learn from"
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
      summary: "Choose a model version by its id in `lesson`, or choose the base model with null"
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
      summary: Start to train a new model version from the corrections
      security: *owner
      responses:
        "202": {$ref: "#/components/responses/model"}
        default: *refusal

  /api/segments:
    get:
      operationId: listSegments
      summary: "Get one source's segments and the share of time for each label, for up to 35 days"
      parameters:
        - {name: source, in: query, required: true, schema: {type: string}}
        - &day {$ref: "#/components/parameters/day"}
        - &since {$ref: "#/components/parameters/since"}
        - &until {$ref: "#/components/parameters/until"}
        - {name: format, in: query, schema: {enum: [csv]}}
        - {name: q, in: query, description: The CSV lists only the segments that contain these words, schema: {type: string}}
        - {name: label, in: query, description: The CSV lists only the segments that have this label, schema: {type: string}}
      responses:
        "200":
          description: "The segments in order of time, and the share of time for each label"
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
      summary: "Get the share of time for each label, for up to 750 days, or up to 62 days with `by=hour`"
      parameters:
        - $ref: "#/components/parameters/sources"
        - *day
        - *since
        - *until
        - {name: by, in: query, schema: {enum: [hour, day, hour-of-day, weekday, daypart]}}
        - {name: format, in: query, description: "`csv` returns the report as CSV, and `titles` returns the most played titles as CSV", schema: {enum: [csv, titles]}}
      responses:
        "200":
          description: "The report. If the request covers more than twelve sources, only the sum in `together` is divided into periods."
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
                    description: The most played titles. Each item is a title and its number of plays.
                    type: array
                    items: {type: array, prefixItems: [{type: string}, {type: integer}]}
            text/csv: {}
        default: *refusal
  /api/review:
    get:
      operationId: review
      summary: "List the 40 segments of music whose genre is least certain, in a period of up to 100 days"
      parameters: [$ref: "#/components/parameters/sources", *day, *since, *until]
      responses:
        "200":
          description: "The segments, starting with the least certain segment"
          content: {application/json: {schema: {$ref: "#/components/schemas/Segments"}}}
        default: *refusal
  /api/clips/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: getClip
      summary: Get the audio clip of a segment
      responses:
        "200": {description: The audio clip in Ogg Opus format, content: {audio/ogg: {}}}
        default: *refusal
  /api/corrections:
    post:
      operationId: correct
      summary: Correct the genre or the state of segments. A request with neither a genre nor a state confirms the current labels.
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
          description: The correction was saved. Use the id in `change` to undo the correction.
          content:
            application/json:
              schema: {type: object, required: [change], properties: {change: {type: string}}}
        default: *refusal
  /api/corrections/{change}:
    parameters: [{name: change, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: undoCorrection
      summary: Undo a correction
      security: *owner
      parameters:
        - {name: segment, in: query, description: Undo the correction only for the segment with this id, schema: {type: string}}
      responses: *nothing

  /api/alerts:
    get:
      operationId: listAlerts
      summary: "List 100 alerts, newest first. The first page also includes every alert that has not ended."
      parameters:
        - {name: source, in: query, schema: {type: string}}
        - {name: before, in: query, description: The value of `before` from the previous page of alerts, schema: {type: string}}
      responses:
        "200":
          description: "One page of alerts. On the last page, `before` is null."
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
      summary: Send a test alert to every output that receives alerts
      security: *owner
      responses:
        "200":
          description: The result for each output. `problem` is null if the output accepted the test alert.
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
    token: {type: http, scheme: bearer, description: "The read token, from the file `token`. Stored data always requires this token. Live data does not require it on a loopback address."}
    tokenInQuery: {type: apiKey, in: query, name: token}
    owner: {type: http, scheme: bearer, description: "The owner's token, from the file `owner-token`"}

  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}
    sources: {name: source, in: query, description: "The names of the sources to include. Without this parameter, all sources are included.", schema: {type: array, items: {type: string}}}
    day: {name: day, in: query, description: "The day to report: `today` (the default), `yesterday` or a date. Do not combine `day` with `since` or `until`.", schema: {type: string}}
    since: {name: since, in: query, description: "The start of the period: a date, a time, or a length of time before now, such as `7d`", schema: {type: string}}
    until: {name: until, in: query, description: "The end of the period, in the same forms as `since`", schema: {type: string}}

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
              name: {type: [string, "null"], maxLength: 64, description: "The source's name, made of letters, digits, spaces, dots, dashes and underscores"}
              input: {type: string, description: The station's HTTP or HTTPS URL}
              model: {enum: [default, deep, neural, light, paper]}

  responses:
    refusal:
      description: "The request was refused, and nothing was changed"
      headers:
        Retry-After:
          description: The number of seconds to wait before repeating the request. This header comes with the status 503 when too many requests are waiting to read the history.
          schema: {type: integer}
      content:
        application/json:
          schema:
            type: object
            required: [error, detail]
            properties: {error: {type: string}, detail: {type: string}}
        text/html: {}
    line:
      description: "The request was refused, and the body gives the reason"
      content: {text/plain: {}, text/html: {}}
    source:
      description: The source
      content: {application/json: {schema: {$ref: "#/components/schemas/Source"}}}
    model:
      description: The model
      content: {application/json: {schema: {$ref: "#/components/schemas/Model"}}}
    health:
      description: The health report. The HTTP status is 503 if `status` is `failing`.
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
      description: The settings of a source. configuration.md gives the meaning and the default of each setting.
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
        bitrate: {type: integer, description: "The bit rate in kbit/s, or 0 if the bit rate is unknown"}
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
