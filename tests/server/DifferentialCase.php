<?php

namespace Yoke\Tests;

/** A script and the requests for it. The files in fixtures/differential/cases each return some, by name. */
final class DifferentialCase
{
    /** These belong to the connection or to the server, not to the answer. */
    private const IGNORED_HEADERS = ['connection', 'content-length', 'date', 'server', 'transfer-encoding', 'x-request-id'];
    /** So do these, which Yoke adds unless the script has its own. */
    private const IGNORED_FIELDS = [
        ['x-content-type-options', 'nosniff'],
        ['x-frame-options', 'SAMEORIGIN'],
        ['content-security-policy', "frame-ancestors 'self'"],
        ['vary', 'Accept-Encoding'],
    ];

    /**
     * @param string $script PHP without the opening tag; it may call the functions of fixtures/differential/index.php
     * @param string|\Closure|array $send a raw request, a function from a Client to a list of Responses, or a list of
     *     either; each gets a connection of its own
     * @param int $status that of the reference's last answer, so that a broken case cannot pass by failing twice
     * @param string[] $logs patterns for what PHP logs; both servers must log these and nothing else
     * @param bool $refused the server answers by itself: its page may differ, but it must close and not run PHP
     * @param bool $sameReason the reason phrase is the script's, so compare it too
     * @param ?string $sendToReference an equivalent request, where nginx's handling depends on its version
     * @param ?int $yokeStatus where worker mode differs on purpose: a request that fails gets 500 while nothing is sent
     */
    public function __construct(
        public readonly string $script,
        public readonly string|\Closure|array $send = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n",
        public readonly int $status = 200,
        public readonly array $logs = [],
        public readonly bool $refused = false,
        public readonly bool $sameReason = false,
        public readonly ?string $sendToReference = null,
        public readonly ?int $yokeStatus = null,
    ) {
    }

    /** @return array<string, self> */
    public static function all(): array
    {
        require_once __DIR__ . '/fixtures/differential/requests.php';
        $cases = [];
        foreach (glob(__DIR__ . '/fixtures/differential/cases/*.php') as $file) {
            foreach (require $file as $name => $case) {
                $cases[basename($file, '.php') . ": $name"] = $case;
            }
        }
        // Without its own allocator, PHP does not limit memory.
        return array_filter($cases, fn ($case) => getenv('USE_ZEND_ALLOC') !== '0' || $case->logs !== ['Allowed memory size']);
    }

    /** Plays the case and returns all that must agree. */
    public function play(Server|NginxFpm $server, bool $overHttp2 = false): array
    {
        $folder = $server->folder;
        $folder->write('current', $folder->write('scripts/' . md5($this->script) . '.php', "<?php $this->script"));
        $folder->write('runs', '');
        array_map('unlink', glob("$folder->path/sessions/*"));

        $send = ($server instanceof NginxFpm ? $this->sendToReference : null) ?? $this->send;
        $answers = [];
        foreach (is_array($send) ? $send : [$send] as $step) {
            $client = $overHttp2 ? new Http2Translator(new Http2Client($server->connect())) : $server->connect();
            $responses = is_string($step) ? [$client->send($step)->read(str_starts_with($step, 'HEAD '))] : $step($client);
            array_push($answers, ...array_map(fn ($response) => $this->describe($response, $folder->path), $responses));
            // Reading on to the close shows a body after a response that may have none.
            $answers[array_key_last($answers)]['bytes after'] = $client->halfClose()->readToClose();
        }
        return ['answers' => $answers, 'runs of the script' => strlen($folder->read('runs'))];
    }

    private function describe(Response $response, string $directory): array
    {
        if ($this->refused) {
            return ['status' => $response->status, 'connection' => $response->header('Connection')];
        }
        $headers = [];
        foreach (array_filter($response->headers, fn ($field) => !in_array([strtolower($field[0]), $field[1]], self::IGNORED_FIELDS, true)) as [$name, $value]) {
            $headers[strtolower($name)][] = preg_replace(
                ['/(?<=^PHPSESSID=)[0-9a-v]{26,}/', '/(?<=Max-Age=)\d{6,}/'],
                ['{random}', '{seconds}'],
                $value,
            );
        }
        ksort($headers);
        $body = str_replace($directory, '{dir}', $response->body);
        return [
            'status' => $response->status,
            'reason' => $this->sameReason ? $response->reason : null,
            'interim' => array_column($response->interim, 'status'),
            'headers' => array_diff_key($headers, array_flip(self::IGNORED_HEADERS)),
            'body' => strlen($body) > 20_000 ? strlen($body) . ' bytes, MD5 ' . md5($body) : $body,
        ];
    }
}
