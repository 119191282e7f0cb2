<?php

namespace App;

/** A stream wrapper that reads from a generator, for a body that is made while it is sent. */
final class Pieces
{
    public $context;
    private \Generator $pieces;
    private bool $hasBegun = false;

    public static function open(\Generator $pieces)
    {
        in_array('pieces', stream_get_wrappers()) || stream_wrapper_register('pieces', self::class);
        return fopen('pieces://', 'r', context: stream_context_create(['pieces' => ['from' => $pieces]]));
    }

    public function stream_open(): bool
    {
        $this->pieces = stream_context_get_options($this->context)['pieces']['from'];
        return true;
    }

    public function stream_read(): string
    {
        $this->hasBegun && $this->pieces->next();
        $this->hasBegun = true;
        return $this->pieces->current() ?? '';
    }

    public function stream_eof(): bool
    {
        return !$this->pieces->valid();
    }

    public function stream_seek(): bool
    {
        return false;
    }

    public function stream_stat(): bool
    {
        return false;
    }
}
