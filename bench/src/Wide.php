<?php

declare(strict_types=1);

namespace Yoke\Bench;

use Yoke\Bench\App\Answers;
use Yoke\Bench\Workload\InTurn;
use Yoke\Bench\Workload\Steady;

/** The rows of the catalog that each time one feature of a request. */
final class Wide
{
    /** Suffix => [in words, bytes, clients]. */
    private const SIZES = [
        '1k' => ['1 KiB', 1 << 10, 64],
        '100k' => ['100 KiB', 100 << 10, 16],
        '1m' => ['1 MiB', 1 << 20, 4],
        '10m' => ['10 MiB', 10 << 20, 1],
    ];

    private const BROWSER = [
        'User-Agent' => 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36',
        'Accept' => 'text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8',
        'Accept-Encoding' => 'gzip, deflate, br, zstd',
        'Accept-Language' => 'en-GB,en;q=0.9,de;q=0.8',
        'Cache-Control' => 'max-age=0',
        'Priority' => 'u=0, i',
        'Referer' => 'https://example.com/shop/search?q=green+tea&page=2',
        'Sec-Ch-Ua' => '"Chromium";v="140", "Not=A?Brand";v="24"',
        'Sec-Ch-Ua-Mobile' => '?0',
        'Sec-Ch-Ua-Platform' => '"Linux"',
        'Sec-Fetch-Dest' => 'document',
        'Sec-Fetch-Mode' => 'navigate',
        'Sec-Fetch-Site' => 'same-origin',
        'Sec-Fetch-User' => '?1',
        'Upgrade-Insecure-Requests' => '1',
    ];

    /** @return array<string, Workload\Workload> */
    public static function workloads(string $apps, Route $hello): array
    {
        $app = "$apps/wide";
        require_once "$app/Answers.php";
        $workloads = [];
        foreach (self::features($app, "$apps/hello", $hello) as $name => [$what, $setup, $route]) {
            $workloads[$name] = new Steady($setup, $route, what: $what);
        }
        $sized = [
            'json' => ['a JSON post', self::json(...)],
            'form' => ['a form post', self::form(...)],
            'upload' => ['an upload', self::upload(...)],
            'response' => ['a response', self::response(...)],
        ];
        foreach ($sized as $name => [$what, $route]) {
            foreach (self::SIZES as $suffix => [$size, $bytes, $clients]) {
                $workloads["$name-$suffix"] = $clients === 1
                    ? new InTurn($app, $route($bytes), "$what of $size")
                    : new Steady(new Setup($app, $clients), $route($bytes), what: "$what of $size");
            }
        }

        return $workloads;
    }

    /** @return array<string, array{string, Setup, Route}> */
    private static function features(string $app, string $helloApp, Route $hello): array
    {
        $php = new Setup($app, superglobals: true);
        $session = ['Cookie' => 'PHPSESSID=' . md5('ada')];
        $user = Answers::digest(['ada']);
        $login = new Route('/?do=session&login=ada', $user, headers: $session);
        $environment = [];
        for ($i = 1; $i <= 500; $i++) {
            $environment["SERVICE_{$i}_URL"] = "tcp://service-$i.production.svc.cluster.example:8080";
        }

        return [
            'headers' => ["a browser's 17 headers, with 12 cookies", new Setup($app), self::browser()],
            'echo' => ['2,000 echos of 13 bytes', $php, new Route('/?do=echo&n=2000', str_repeat('<li>item</li>', 2000))],
            'session' => [
                'a session in a file, read and written',
                $php,
                new Route('/?do=session', $user, headers: $session, first: $login),
            ],
            'ini' => ['five calls of ini_set()', $php, new Route('/?do=ini', '3.1416 09:00')],
            'environment' => [
                '$_SERVER with 500 more environment variables',
                new Setup($app, superglobals: true, environment: $environment),
                new Route('/?do=environment&n=500', Answers::digest([$environment['SERVICE_500_URL']])),
            ],
            'gzip' => [
                '32 KiB of JSON, compressed with gzip at level ' . Setup::GZIP_LEVEL,
                new Setup($app, 16, gzip: true),
                new Route('/?do=records&n=32768', Answers::records(32768), headers: ['Accept-Encoding' => 'gzip']),
            ],
            'connect' => [
                'hello on a new connection each time',
                new Setup($helloApp),
                new Route($hello->target, $hello->body, headers: ['Connection' => 'close']),
            ],
            'access-log' => ['hello with the access log on', new Setup($helloApp, accessLog: true), $hello],
            'workers-64' => ['hello on 64 workers', new Setup($helloApp, workers: 64), $hello],
        ];
    }

    private static function browser(): Route
    {
        $cookies = [];
        for ($i = 1; $i <= 12; $i++) {
            $cookies["cookie_$i"] = hash('sha256', "$i") . ':1';
        }

        return new Route(
            '/?do=headers',
            Answers::digest([self::BROWSER['User-Agent'], self::BROWSER['Sec-Fetch-Mode'], ...$cookies]),
            headers: [...self::BROWSER, 'Cookie' => http_build_query($cookies, arg_separator: '; ')],
        );
    }

    private static function json(int $bytes): Route
    {
        $json = Answers::records($bytes);

        return self::post('json', 'application/json', $json, intdiv($bytes, 128) . ' ' . hash('xxh3', $json));
    }

    /** Fields of 64 bytes, or longer ones where there would be more than 500. */
    private static function form(int $bytes): Route
    {
        $count = min(500, intdiv($bytes, 64));
        $fields = [];
        for ($i = 1; $i <= $count; $i++) {
            // Encoded, the phrase takes 27 bytes, and a field's name about 10.
            $fields["field_$i"] = str_repeat('Some words, then a stop. ', intdiv(intdiv($bytes, $count) - 10, 27));
        }

        return self::post('form', 'application/x-www-form-urlencoded', http_build_query($fields), Answers::digest($fields));
    }

    /** @param positive-int $bytes */
    private static function upload(int $bytes): Route
    {
        $file = random_bytes($bytes);
        $boundary = '----' . md5('boundary');
        $payload = "--$boundary\r\nContent-Disposition: form-data; name=\"file\"; filename=\"photo.jpg\"\r\n"
            . "Content-Type: image/jpeg\r\n\r\n$file\r\n--$boundary--\r\n";

        return self::post('upload', "multipart/form-data; boundary=$boundary", $payload, 'photo.jpg ' . hash('xxh3', $file));
    }

    private static function response(int $bytes): Route
    {
        return new Route("/?do=response&n=$bytes", Answers::filler($bytes));
    }

    private static function post(string $action, string $type, string $payload, string $answer): Route
    {
        return new Route("/?do=$action", $answer, headers: ['Content-Type' => $type], payload: $payload);
    }
}
